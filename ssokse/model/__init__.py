"""A fitted model and its one forward pass."""
