"""Variational autoencoders: fitting, sampling, and the divergence between two of them."""

from jts.neural.mlp import MLP
from jts.vae.coupled import VAEDivergence
from jts.vae.fitted import FittedVAE, fit
from jts.vae.likelihoods import Bernoulli, Gaussian, bernoulli_divergence, gaussian_divergence
from jts.vae.refits import divergence_samples
from jts.vae.settings import VAE

__all__ = [
    "MLP",
    "VAE",
    "Bernoulli",
    "FittedVAE",
    "Gaussian",
    "VAEDivergence",
    "bernoulli_divergence",
    "divergence_samples",
    "fit",
    "gaussian_divergence",
]
