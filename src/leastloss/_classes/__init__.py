"""What may be learned: for each model class, its settings, its fitted form and its search."""
