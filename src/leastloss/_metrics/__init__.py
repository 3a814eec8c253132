"""Figures that are computed from predictions, and never optimized."""
