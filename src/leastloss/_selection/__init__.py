"""Choosing among model classes by cross-validation."""
