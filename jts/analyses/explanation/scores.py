"""Scores for every column and column pair, and their family-wise p-values."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jts.numerics.products import matmul
from jts.numerics.ranks import uniform_scores
from jts.numerics.tiles import map_tiles, tile_rows
from jts.resampling.contrast import count_x
from jts.resampling.result import share
from jts.resampling.statistic import Layout, Statistic
from jts.statistics.default import columns
from jts.statistics.default.dependence import pair_products
from jts.statistics.default.features import feature_gaps

MAX_PAIR_COLUMNS = 512
REPORTED_PAIRS = 100
TIE = 1e-4


class Scores(NamedTuple):
    uniform: Array  # (N, d)
    normal: Array  # standardised
    pair_noise: Array  # (pairs, 1): the variance of Fisher's z times the rows; 1 if Gaussian


class Changes(NamedTuple):
    z: Array  # (6, d, batch), of the column features
    columns: Array  # (d, batch) log Bayes factors
    pairs: Array  # (pairs, batch) z-scores of the change in correlation
    correlations: Array  # (2, pairs, batch), in x and in y


def pair_columns(d: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(d if d <= MAX_PAIR_COLUMNS else 0, 1)


class ColumnsAndPairs(Statistic):
    """Evaluates to each column's score, and the scores and numbers of the leading pairs."""

    reads = "ranks"

    @property
    def name(self) -> str:
        return "explain"

    def max_batch(self, layout: Layout, budget: int) -> int:
        outputs = 6 * layout.columns + len(pair_columns(layout.columns)[0])
        return max(32, budget // (4 * layout.rows + 8 * outputs))

    def prepare(self, key: Array, pooled: Array) -> Scores:
        uniform = uniform_scores(pooled)
        normal = columns.normal_scores(uniform)
        normal = (normal - normal.mean(axis=0)) / jnp.maximum(normal.std(axis=0), 1e-6)
        normal *= pooled.max(axis=0) > 0
        first, second = pair_columns(pooled.shape[1])
        paired = normal[:, : pooled.shape[1] * bool(len(first))]

        def moment(p: int, q: int) -> Array:
            return matmul(paired.T**p, paired**q)[first, second] / len(paired)

        # The delta method, so that skewed or discrete pairs do not drown out the others.
        r, both = moment(1, 1), moment(2, 2)
        fourth = (paired**4).mean(axis=0)
        variance = both - r * (moment(3, 1) + moment(1, 3))
        variance += r**2 / 4 * (fourth[first] + fourth[second] + 2 * both)
        noise = jnp.maximum(variance / jnp.maximum(1 - r**2, 1e-3) ** 2, 1)
        return Scores(uniform, normal, noise[:, None])

    def changes(self, state: Scores, labels: Array) -> Changes:
        first, second = pair_columns(state.normal.shape[1])

        def features(rows: tuple[Array, Array]) -> dict[str, Array]:
            products = pair_products(rows[1], (first, second))
            return {"columns": columns.column_features(*rows), "pairs": products}

        gaps = feature_gaps(features, (state.uniform, state.normal), labels)
        z, total = gaps["columns"].z, len(labels)
        n = count_x(labels).astype(z.dtype)
        lean = jnp.stack([total - n, -n])[:, None] / total  # from the pooled mean to each sample's

        mean, square = (gaps["columns"].mean[k] + lean * gaps["columns"].gap[k] for k in (0, 1))
        varies = square - mean**2 > 1e-4
        scale = jnp.where(varies, lax.rsqrt(square - mean**2), 0)
        product = gaps["pairs"].mean + lean * gaps["pairs"].gap
        covariance = product - mean[:, first] * mean[:, second]
        r = jnp.clip(covariance * scale[:, first] * scale[:, second], -0.999, 0.999)
        fisher = jnp.log((1 + r[1]) * (1 - r[0]) / ((1 - r[1]) * (1 + r[0]))) / 2
        # A column that is constant within a sample has no correlation there to compare.
        defined = varies.all(axis=0)
        pairs = fisher * lax.rsqrt(state.pair_noise * total / (n * (total - n)))
        pairs = jnp.where(defined[first] & defined[second], pairs, 0)
        return Changes(z, jnp.logaddexp(columns.shift_or_scale(z), columns.shape(z) - 1), pairs, r)

    def evaluate(self, state: Scores, labels: Array) -> tuple[Array, Array, Array]:
        changes = self.changes(state, labels)
        # One more than are reported is all that the step-down procedure ever looks at.
        kept = min(REPORTED_PAIRS + 1, len(changes.pairs))
        # If later slices fuse into a top_k, XLA falls back on sorting every pair.
        scores, numbers = lax.optimization_barrier(lax.top_k(jnp.abs(changes.pairs).T, kept))
        return changes.columns.T, scores, numbers


def step_down(ranked: Array) -> Array:
    """Westfall and Young's max-T p-values.

    `ranked` is (labellings, hypotheses): the observed scores first, in descending order.
    """
    rivals = lax.cummax(ranked, axis=1, reverse=True)
    reached = rivals >= ranked[0] - TIE * jnp.maximum(jnp.abs(ranked[0]), 1)
    return share(lax.cummax(reached.sum(axis=0)), len(ranked))


def adjust_pairs(scores: Array, numbers: Array) -> Array:
    """Step-down p-values of the observed leading pairs, from each labelling's leading pairs."""
    reported = min(REPORTED_PAIRS, scores.shape[1])
    if not reported:
        return scores[0]
    # Each pair's place in the observed order; all the unreported ones share the last.
    limit = MAX_PAIR_COLUMNS**2 // 2
    place = jnp.full(limit, reported).at[numbers[0, :reported]].set(jnp.arange(reported))

    def by_place(own: Any) -> Array:
        return jnp.zeros(reported + 1, scores.dtype).at[place[own[1]]].max(own[0])

    return step_down(jax.vmap(by_place)((scores, numbers)))[:reported]


def row_scores(state: Scores, changes: Changes, leading: Array, n: int) -> Array:
    """A first-order estimate of log p_x / p_y at each row, from the changes that stand out."""
    total, d = state.normal.shape
    per_z = (total / (n * (total - n))) ** 0.5

    def credible(log_factors: Array, among: int) -> Array:
        return jax.nn.sigmoid(log_factors - np.log(max(among, 2)))

    first, second = (jnp.asarray(ends)[leading] for ends in pair_columns(d))
    pair_z = changes.pairs[leading, 0]
    pair_weights = -pair_z * credible(0.45 * pair_z**2 - 1.3, len(changes.pairs))
    z = changes.z[..., 0]
    # The cosines overlap with the first two features, so they count for less.
    weights = z * credible(changes.columns[:, 0], d) * np.array([1, 0.7, *[0.5] * 4])[:, None]

    def score(rows: tuple[Array, Array]) -> Array:
        by_column = (columns.column_features(*rows) * weights).sum(axis=(1, 2))
        return by_column + matmul(pair_products(rows[1], (first, second)), pair_weights)

    scores = map_tiles(score, (state.uniform, state.normal), tile_rows(6 * d + len(leading), total))
    return per_z * (scores - scores.mean())
