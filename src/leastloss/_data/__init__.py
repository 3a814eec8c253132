"""Encoded rows as arrays, in memory or in parts."""
