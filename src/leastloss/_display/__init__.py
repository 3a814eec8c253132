"""A model in words and pictures, from its record alone."""
