"""The words, tables and shapes from which a model class builds its text and pictures."""
