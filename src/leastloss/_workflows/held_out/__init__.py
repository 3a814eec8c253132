"""Folds, and the fits on them."""
