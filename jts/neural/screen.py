"""Finds the few inputs that a difference lies in, if there are few.

Each product of up to three inputs gets the z-score of its gap in means. If just one product
differs, with each degree equally likely beforehand, its posterior is prior * exp(z^2 / 2). An
input's relevance is the posterior mass of the products that it is in. Gradient descent needs
several times the rows to find a three-way interaction among noisy columns by itself.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jts.core.device import matmul

# A row costs inputs^degree, so wider rows get fewer kinds of product.
TRIPLES_UP_TO, PAIRS_UP_TO = 64, 512
SCREENED_ROWS = 16_384
LEAST_VARIANCE = 1e-4  # of a product's mean square: any less is rounding noise


def relevance(inputs: Array, labels: Array) -> Array:
    """For standardised inputs (folds, rows, d) and their labels, a (folds, d) array of shares.

    A fold's shares come from the other folds alone, so that its own rows can validate them.
    """
    most = SCREENED_ROWS // len(inputs)
    inputs, labels = inputs[:, :most], labels[:, :most].astype(inputs.dtype)
    inputs = inputs * lax.rsqrt(1 + inputs**2 / 4)  # bounded products have near-normal means

    def sums(fold: tuple[Array, Array]) -> tuple[Array, ...]:
        values, in_x = fold
        ones = jnp.ones_like(in_x)
        powers = (_sum_products(values, in_x), _sum_products(values, ones))
        return in_x.sum(), ones.sum(), *powers, _sum_products(values**2, ones)

    def shares(n: Array, total: Array, over_x: Array, over_all: Array, squares: Array) -> Array:
        mean, mean_square = over_all / total, squares / total
        variance = mean_square - mean**2
        noise = variance * n * (total - n) / total
        usable = (variance > LEAST_VARIANCE * mean_square) & (noise > 0)
        z_squared = jnp.where(usable, (over_x - n * mean) ** 2 / jnp.where(usable, noise, 1), 0)
        posterior = jax.nn.softmax(z_squared / 2 + _log_prior(z_squared), axis=None)
        return posterior.reshape(len(posterior), -1).sum(axis=1)

    others = [each.sum(axis=0) - each for each in lax.map(sums, (inputs, labels))]
    return jax.vmap(shares)(*others)


def _sum_products(inputs: Array, weights: Array) -> Array:
    """Weighted sums over rows. Entry (i, j, ...) is of input i times (1, *inputs)[j] times ..."""
    count, d = inputs.shape
    weighted = inputs * weights[:, None]
    if d > PAIRS_UP_TO:
        return jnp.stack([weighted.sum(axis=0), (weighted * inputs).sum(axis=0)], axis=1)
    factors = jnp.pad(inputs, ((0, 0), (1, 0)), constant_values=1)
    if d > TRIPLES_UP_TO:
        return matmul(weighted.T, factors)
    pairs = (factors[:, :, None] * factors[:, None, :]).reshape(count, -1)
    return matmul(weighted.T, pairs).reshape(d, d + 1, d + 1)


def _log_prior(products: Array) -> np.ndarray:
    """Equal mass on each degree, spread evenly over its products."""
    extra_factors = (np.indices(products.shape[1:]) > 0).sum(axis=0)
    peers = np.bincount(extra_factors.ravel())[extra_factors]
    return -np.log(peers)[None].astype(products.dtype)
