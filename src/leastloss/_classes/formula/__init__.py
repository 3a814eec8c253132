"""Hypotheses that someone wrote."""
