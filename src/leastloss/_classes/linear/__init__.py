"""The linear model class."""
