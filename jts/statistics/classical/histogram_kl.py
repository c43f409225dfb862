"""The Kullback-Leibler divergence between d-dimensional histograms."""

import jax
import jax.numpy as jnp
from jax import Array

from jts.numerics.device import cache_sized
from jts.numerics.ranks import equal_row_ids
from jts.numerics.scaling import standardise
from jts.resampling.contrast import count_x
from jts.resampling.statistic import Layout, Statistic
from jts.statistics.orthant.grid import count_type

SCOTT = 3.49
PRIOR_ROWS = 0.5


class HistogramKL(Statistic):
    """KL(p, q) = sum p log(p / q), over the bins that hold a pooled row.

    Bins start at each column's pooled minimum and have Scott's width, 3.49 sd N^(-1 / (d + 2)).
    Each sample gets half a row more in each occupied bin, which keeps the value finite. After one
    sort a labelling costs N. At high d every row has a bin of its own, and the test no power.

    >>> import jts
    >>> float(jts.HistogramKL()([0, 1, 9], [0, 1, 9]))
    0.0
    """

    reads = "centred"

    def max_batch(self, layout: Layout, budget: int) -> int:
        return cache_sized(super().max_batch(layout, budget), 256)

    def prepare(self, key: Array, pooled: Array) -> tuple[Array, Array]:
        columns = standardise(pooled)
        rows, d = columns.shape
        slabs = ((columns - columns.min(axis=0)) * rows ** (1 / (d + 2)) / SCOTT).astype(jnp.uint32)
        bins = equal_row_ids(slabs)
        return bins, jnp.bincount(bins, length=rows).astype(columns.dtype)[:, None]

    def evaluate(self, state: tuple[Array, Array], labels: Array) -> Array:
        bins, in_pool = state
        rows, occupied = len(bins), in_pool > 0
        in_x = jax.ops.segment_sum(labels.astype(count_type(rows)), bins, rows)
        n, added = count_x(labels), PRIOR_ROWS * occupied.sum()
        p = (in_x + PRIOR_ROWS) / (n + added)
        q = (in_pool - in_x + PRIOR_ROWS) / (rows - n + added)
        return jnp.where(occupied, p * jnp.log(p / q), 0).sum(axis=0).astype(in_pool.dtype)

    def tolerance(self, state: tuple[Array, Array], scores: Array) -> Array:
        # Each logarithm is rounded at size 1, however small their sum is.
        return super().tolerance(state, scores) + 4 * jnp.finfo(scores.dtype).eps
