"""Near-exact relations among the columns and their squares, such as a conservation law.

If only one sample keeps such a relation, no single column or correlation need change visibly. But
the pool still nearly keeps it, so it is a direction of least variance, and its residual tells.
"""

import jax.numpy as jnp
from jax import Array

from jts.numerics.products import matmul
from jts.numerics.scaling import standardise

RELATIONS = 6
EXACT = 1e-5  # a relation with less variance than this holds in both samples, up to rounding


def residuals(centred: Array) -> tuple[Array, Array]:
    """The (N, k) residuals of the tightest inexact relations, and the least of their variances."""
    columns = standardise(centred)
    terms = jnp.hstack([columns, (columns**2 - 1) / jnp.maximum((columns**2).std(axis=0), 1)])
    variances, directions = jnp.linalg.eigh(matmul(terms.T, terms) / len(terms))
    count = min(RELATIONS, columns.shape[1])
    tightest = jnp.minimum((variances < EXACT).sum() + jnp.arange(count), len(variances) - 1)
    # With fewer rows than terms, relations hold by chance.
    least = (
        variances[tightest[0]] if len(terms) > 2 * len(variances) else jnp.ones_like(terms[0, 0])
    )
    return matmul(terms, directions[:, tightest]), least
