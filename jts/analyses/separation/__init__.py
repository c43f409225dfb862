"""How well a classifier tells two samples apart."""
