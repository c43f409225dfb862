"""Hotelling's T^2 = (n m / N) g' S^-1 g, for the gap in means g and the within-sample covariance S.

S changes with the labelling, but the pooled scatter does not. With V the same form in the pooled
scatter, T^2 = (N - 2) V / (1 - V), so one decomposition serves every labelling.
"""

import jax.numpy as jnp
from jax import Array

from jts.numerics.device import matmul
from jts.numerics.scaling import standardise
from jts.resampling.contrast import contrast, count_x
from jts.resampling.statistic import Layout, Statistic


class Hotelling(Statistic):
    """Hotelling's T^2, the classical test of equal means.

    Constant and collinear columns are ignored. If the columns span N - 1 dimensions, every
    labelling is separated perfectly, so only the leading half of the principal components of the
    standardised columns is kept. After one SVD, a labelling costs N d.

    >>> import jts
    >>> round(float(jts.Hotelling()([0, 2], [4, 6])), 3)
    8.0
    """

    reads = "centred"

    def bind(self, layout: Layout) -> Statistic:
        if layout.rows < 3:
            raise ValueError("Hotelling needs at least 3 rows in all. DDKS() takes any size.")
        if min(layout.rows, layout.columns) > 10_000:
            layout.limit(self, "columns", 10_000, "the default statistic")
        return self

    def prepare(self, key: Array, pooled: Array) -> Array:
        basis, lengths, _ = jnp.linalg.svd(standardise(pooled), full_matrices=False)
        kept = lengths > 100 * jnp.finfo(lengths.dtype).eps * lengths[0]
        saturated = kept.sum() >= len(pooled) - 1
        kept &= ~saturated | (jnp.arange(len(kept)) < (len(pooled) - 1) // 2)
        return (basis * kept).T

    def evaluate(self, state: Array, labels: Array) -> Array:
        total, n = len(labels), count_x(labels).astype(state.dtype)
        gaps = matmul(state, contrast(labels, state.dtype))
        return n * (total - n) / total * (gaps**2).sum(axis=0)

    def finish(self, state: Array, values: Array) -> Array:
        within = jnp.maximum(1 - values, jnp.finfo(values.dtype).eps)
        return (state.shape[1] - 2) * values / within

    def reaches_observed(self, state: Array, values: Array, scores: Array) -> Array:
        # Near V = 1 the division blows rounding up, so ties are judged on V itself.
        return super().reaches_observed(state, values, values)
