"""Estimates the mass that each weighted row would have had on the other side.

The rows of positive mass are one side, and those of negative mass the other. On each, a ridge
regression predicts a row's log size from its ranks. Both sides are sorted by that prediction. A row
then takes the size of the opposite row at its own weighted quantile, moved by the difference of
their predictions. So sizes follow the row as far as they can be predicted, and keep their scatter.
"""

from itertools import combinations
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jts.numerics.keys import scramble
from jts.numerics.factors import eigenpairs
from jts.numerics.products import add_by_place, matmul
from jts.numerics.ranks import normal_scores, sort_lines, tie_sizes
from jts.numerics.tiles import Count, map_columns, map_tiles, sum_over_rows, tile_rows

CURVED, PAIRED = 12, 6  # the most telling columns get a curve each, and fewer a product each pair
PENALTIES = np.logspace(-4, 2, 13, dtype=np.float32)  # for each row, on features of size 1
BLUR = 2
LARGEST_MOVE = 4  # in log size
LIGHTEST = 1e-3  # of the mean size. How much lighter a row is does not matter


def counterparts(ranks: Array, masses: Array, count: Count) -> Array:
    """The size of each row's other mass, from (rows, d) ranks and (rows,) signed masses."""
    masses = lax.stop_gradient(masses)
    uniform = ((ranks + tie_sizes(ranks, count) / 2) / count).astype(masses.dtype)
    jitter = scramble(jnp.arange(len(masses), dtype=jnp.uint32)) / 2.0**32  # the pool is shuffled

    def from_side(sizes: tuple[Array, Array]) -> Array:
        giving, taking = sizes
        predicted, scatter = _predicted_log_sizes(ranks, uniform, giving, count)
        # Predictions that differ by far less than the scatter differ by noise, and must not decide.
        order = sort_lines(predicted + BLUR * scatter * jitter)[0]
        given, taken = jnp.cumsum(giving[order]), jnp.cumsum(taking[order]) - taking[order] / 2
        places = jnp.searchsorted(given, taken.clip(1e-30) * (1 - 1e-6))
        # Rounding in the sums may pick a row that is not of this side: take the one before it.
        donors = lax.cummax(jnp.where(giving[order] > 0, jnp.arange(len(order)), 0))
        donor = order.at[order].set(order[donors[jnp.minimum(places, len(order) - 1)]])
        move = jnp.clip(predicted - predicted[donor], -LARGEST_MOVE, LARGEST_MOVE)
        return jnp.where(taking > 0, giving[donor] * jnp.exp(move), 0)

    sides = jnp.maximum(jnp.stack([masses, -masses]), 0)
    return lax.map(from_side, (sides, sides[::-1])).sum(axis=0)


class _Telling(NamedTuple):
    """What a regression is given, as (rows, k) arrays."""

    uniform: Array  # of the most telling columns
    of_equals: Array  # for those, the mean target of the other rows with the same value
    overall: Array  # the sum of all columns' own linear predictions


def _predicted_log_sizes(ranks: Array, uniform: Array, sizes: Array, count: Count) -> tuple[Array, Array]:
    """For all rows, from the others that have a size; and how far off they are."""
    known = (sizes > 0).astype(sizes.dtype)
    logs = jnp.log(jnp.maximum(sizes * known.sum() / sizes.sum(), LIGHTEST))
    target = (logs - matmul(known, logs) / known.sum()) * known
    predicted = _ridge(_telling(ranks, uniform, target, known), target, known, count)
    return predicted, jnp.sqrt(matmul(known, (target - predicted) ** 2) / known.sum())


def _telling(ranks: Array, uniform: Array, target: Array, known: Array) -> _Telling:
    def of_equals(ranks: Array) -> Array:
        own = jnp.stack([target, known], axis=1)
        total, rows = (add_by_place(own, ranks, len(ranks))[ranks] - own).T
        return total / (rows + 1)

    by_column = jax.vmap(of_equals, 1, 1)

    def strengths(tile: tuple[Array, Array]) -> Array:
        levels = by_column(tile[0])
        fits = jnp.tensordot(target, _curves(tile[1]), 1, precision="highest") ** 2
        by_level = matmul(target, levels).clip(0) ** 2 / (matmul(known, levels**2) + 1e-9)
        return (fits.sum(axis=0) / known.sum() + by_level)[None]

    d = ranks.shape[1]
    chosen = lax.top_k(map_columns(strengths, (ranks, uniform))[0], min(CURVED, d))[1]
    normal = normal_scores(uniform)
    overall = matmul(normal, matmul(target, normal)) - target * (normal**2).sum(axis=1)
    return _Telling(uniform[:, chosen], by_column(ranks[:, chosen]), overall[:, None] / known.sum())


def _curves(uniform: Array) -> Array:
    """(rows, 5, columns) functions of a rank, each with a mean near 0 and a variance near 1."""
    normal = normal_scores(uniform)
    waves = [2**0.5 * jnp.cos(k * np.pi * uniform) for k in (2, 3, 4)]
    return jnp.stack([normal, (normal**2 - 1) / 2**0.5, *waves], axis=1)


def _features(rows: _Telling) -> Array:
    curves = _curves(rows.uniform)
    pairs = np.array([*combinations(range(min(PAIRED, curves.shape[2])), 2)], int).reshape(-1, 2)
    products = curves[:, 0, pairs[:, 0]] * curves[:, 0, pairs[:, 1]]
    # Straight lines are the likeliest, so they are penalised least.
    scales = np.array([1, 0.5, 0.2, 0.2, 0.2], np.float32)[None, :, None]
    constant = jnp.full_like(rows.overall, 10)
    return jnp.hstack([lax.collapse(curves * scales, 1, 3), products / 3, *rows[1:], constant])


def _ridge(rows: _Telling, target: Array, known: Array, count: Count) -> Array:
    """Each row is left out of its own prediction. Generalised cross-validation sets the penalty."""

    def moments(tile: tuple[_Telling, Array], known: Array) -> tuple[Array, Array]:
        features = _features(tile[0]) * known[:, None]
        return matmul(features.T, features), matmul(tile[1], features)

    width, n = jax.eval_shape(_features, rows).shape[1], known.sum()
    gram, moment = sum_over_rows(moments, (rows, target), known, width, count)
    values, axes = eigenpairs(gram)
    values, moment = values.clip(0)[None], matmul(moment, axes)[None]
    inverses = 1 / (values + n * PENALTIES[:, None])
    errors = (target**2).sum() - (moment**2 * inverses * (2 - values * inverses)).sum(axis=1)
    free_rows = jnp.maximum(n - (values * inverses).sum(axis=1), 1e-3)
    inverse = inverses[jnp.argmin(errors / free_rows**2)]

    def predict(tile: tuple[_Telling, Array, Array]) -> Array:
        turned = matmul(_features(tile[0]), axes)
        leverage = jnp.minimum(matmul(turned**2, inverse) * tile[2], 0.999)
        return (matmul(turned, inverse * moment[0]) - leverage * tile[1]) / (1 - leverage)

    return map_tiles(predict, (rows, target, known), tile_rows(width, len(known), count), count)
