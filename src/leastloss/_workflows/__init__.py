"""The public functions: each joins a table, model classes and a loss into a result."""
