"""From files and frames to a table of cells, and back."""
