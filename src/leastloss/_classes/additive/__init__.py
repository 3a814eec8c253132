"""Additive models: a sum of one small shape for each column, and for a few pairs."""
