"""A fitted model, as users hold it."""
