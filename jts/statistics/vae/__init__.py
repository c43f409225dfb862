"""Variational autoencoders, and the divergences between them."""
