"""Variational autoencoders: fitting, sampling, and the divergence between two of them."""

from jts.statistics.neural.mlp import MLP
from jts.statistics.vae.coupled import VAEDivergence
from jts.statistics.vae.fitted import FittedVAE, fit
from jts.statistics.vae.likelihoods import (
    Bernoulli,
    Gaussian,
    Law,
    bernoulli_divergence,
    gaussian_divergence,
)
from jts.statistics.vae.refits import RefitDivergence, divergence_samples
from jts.statistics.vae.settings import VAE

__all__ = [
    "MLP",
    "VAE",
    "Bernoulli",
    "FittedVAE",
    "Gaussian",
    "Law",
    "RefitDivergence",
    "VAEDivergence",
    "bernoulli_divergence",
    "divergence_samples",
    "fit",
    "gaussian_divergence",
]
