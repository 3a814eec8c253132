"""The tree model class."""
