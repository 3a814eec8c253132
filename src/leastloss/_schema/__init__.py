"""What each column is, and how its cells become values."""
