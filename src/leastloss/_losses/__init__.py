"""What counts as wrong. A loss declares what it can do, and optimizers dispatch on that."""
