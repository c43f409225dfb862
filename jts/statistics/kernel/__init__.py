"""Statistics that are quadratic forms in the labels."""
