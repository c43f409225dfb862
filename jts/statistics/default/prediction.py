"""How well the rest of its row predicts each cell.

Each column's basis is regressed on those of the others, with a ridge, and with the row itself left
out. One inverse gives all of these regressions. With X the bases side by side and P the inverse of
X'X + ridge, the residuals of column j are (X P)_j / P_jj.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jts.numerics.factors import inverse_cholesky
from jts.numerics.products import matmul
from jts.resampling.pool import Pool
from jts.statistics.default.columns import SHIFT, SLOTS, Cells, Columns

RIDGE = 40.0  # rows: a prior under which one slot explains about 1 / 40 of another
LEAST_NOISE = 0.02  # of a slot's variance, so that an exact relation gives a finite surprise
DEGREES = 4  # of the Student law that stands for a residual
NORMAL_BULK = 0.676  # the squared mean of sqrt|z|


class Prediction(NamedTuple):
    residuals: Array  # (rows, slots, columns)
    leading: Array  # (rows, columns): those of the first slot, in units of their bulk
    surprise: Array  # (rows, columns): about log p(cell) - log p(cell | the rest of the row)
    explained: Array  # the mean share of a first slot's variance that the other columns explain


def predict(basis: Array, uniform: Array, cells: Cells, columns: Columns, pool: Pool) -> Prediction:
    shares = (pool.present / pool.count).astype(basis.dtype)
    by_column = basis.transpose(2, 0, 1)
    residuals = _residuals(by_column, pool)

    noise = matmul(residuals.mT * shares, residuals)
    precision = _inverse(noise + LEAST_NOISE * jnp.eye(SLOTS, dtype=basis.dtype))
    given_rest = (matmul(residuals, precision) * residuals).sum(axis=2).T
    by_all_slots = jnp.log((DEGREES + given_rest) / (DEGREES + (basis**2).sum(axis=1)))

    # A tight relation shows in the first slot more sharply, on the scale of its bulk.
    first = residuals[..., SHIFT].T
    leading = first / (matmul(shares, jnp.abs(first) ** 0.5) ** 2 / NORMAL_BULK + LEAST_NOISE)
    by_first = jnp.log((DEGREES + leading**2) / (DEGREES + basis[:, SHIFT] ** 2))
    surprise = by_all_slots + (by_first + _rare_pairs(uniform, cells, columns, pool)) / 2
    explained = 1 - noise[:, SHIFT, SHIFT].sum() / (columns.active[SHIFT].sum() + 1e-6)
    return Prediction(residuals.transpose(1, 2, 0), leading, surprise, explained)


def _residuals(by_column: Array, pool: Pool) -> Array:
    """(columns, rows, slots), each from a fit without its own row."""
    d, rows, _ = by_column.shape
    design = by_column.transpose(1, 0, 2).reshape(rows, -1)
    gram = matmul(design.T * pool.present, design)
    # Past float32's precision, a fixed ridge would no longer keep the matrix invertible.
    ridge = RIDGE + 1e-4 * pool.count
    inverse = _inverse(gram + ridge * jnp.eye(d * SLOTS, dtype=gram.dtype))
    scaled = matmul(design, inverse)
    leverage = (scaled * design).sum(axis=1)
    scaled = scaled.reshape(rows, d, SLOTS).transpose(1, 0, 2)
    blocks = inverse.reshape(d, SLOTS, d, SLOTS)[jnp.arange(d), :, jnp.arange(d)]
    residuals = matmul(scaled, _inverse(blocks))
    by_others = leverage - (residuals * scaled).sum(axis=2)
    return residuals / jnp.maximum(1 - by_others, 0.05)[..., None]


def _rare_pairs(uniform: Array, cells: Cells, columns: Columns, pool: Pool) -> Array:
    """How much rarer than by chance each cell is beside some other, with columns cut in eighths."""
    rows, d = uniform.shape
    eighth = jnp.where(cells.gaps, 0, (uniform * SLOTS).astype(jnp.int32))
    bins = jnp.where(columns.is_category, jnp.minimum(cells.ranks, SLOTS - 1), eighth)
    one_hot = jax.nn.one_hot(bins, SLOTS, dtype=uniform.dtype).reshape(rows, -1)
    together = matmul(one_hot.T * pool.present, one_hot)
    sizes, column = jnp.diagonal(together), jnp.arange(d * SLOTS) // SLOTS
    rarity = (sizes * sizes[:, None] / pool.count + 1) / jnp.maximum(together, 1)
    softest = matmul(one_hot, rarity**2 * (column != column[:, None])) * one_hot
    return jnp.log(softest.reshape(rows, d, SLOTS).sum(axis=2) / (d - 1))


def _inverse(matrices: Array) -> Array:
    """Of positive definite matrices."""
    half = inverse_cholesky(matrices)
    return matmul(half.mT, half)
