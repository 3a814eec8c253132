"""Risk scores: a few yes/no questions, each worth a few points."""
