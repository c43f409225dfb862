"""The network and the training loop that the classifier and the VAE share."""
