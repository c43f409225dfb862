"""Near-exact relations among the columns and their squares, such as a conservation law.

If only one sample keeps such a law, no column or correlation need change visibly. But the pool
still nearly keeps it, so it is a direction of least variance, and its residual tells.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jts.numerics.products import matmul
from jts.resampling.features import inverse_root
from jts.statistics.default.table import Table

LAWS = 6
EXACT = 3e-6  # a relation with less variance than this holds in both samples, up to rounding


class Laws(NamedTuple):
    values: Array  # (rows, d), standardised
    weights: Array  # (rows,): far rows count for little, or their squares would decide everything
    loadings: Array  # (2, d, k): a residual is values @ loadings[0] + values^2 @ loadings[1] + c
    residuals: Array  # (rows, k), of the tightest inexact relations, in units of their spread
    variances: Array  # (k,), ascending, as shares of a term's

    @classmethod
    def of(cls, table: Table) -> "Laws":
        values = table.columns.linear(table.cells)
        d = values.shape[1]
        weights = 1 / (1 + (values**2).mean(axis=1) / 4)
        shares = weights**2 * table.pool.present
        shares /= shares.sum()
        terms = jnp.hstack([values, values**2])
        terms = terms - matmul(shares, terms)
        covariance = matmul(terms.T * shares, terms)
        scale = inverse_root(
            jnp.where(jnp.diagonal(covariance) > 1e-10, jnp.diagonal(covariance), 0)
        )
        variances, directions = jnp.linalg.eigh(covariance * scale * scale[:, None])
        places = (variances < EXACT).sum() + jnp.arange(min(LAWS, d))
        tightest = jnp.minimum(places, 2 * d - 1)
        variances = jnp.maximum(variances[tightest], EXACT)
        loadings = scale[:, None] * directions[:, tightest] * (variances**-0.5 * (places < 2 * d))
        residuals = matmul(terms, loadings) * weights[:, None]
        # With fewer rows than terms, relations hold by chance.
        variances = jnp.where(table.count > 4 * d, variances, 1)
        return cls(values, weights, loadings.reshape(2, d, -1), residuals, variances)
