"""What a careful user should be told about a table and a fit."""
