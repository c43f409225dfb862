"""Clusters of the pooled rows, and evidence that one of them, or each a little, changed."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jts.numerics.distances import squared_distances
from jts.numerics.products import matmul
from jts.statistics.default.dependence import in_step, pair_products, pooled_z
from jts.statistics.default.features import Gaps, either, joint_log_bayes_factor, log_bayes_factor
from jts.statistics.default.geometry import FEW

MAX_CLUSTERS = 12
FIT_ROWS, SEED_ROWS = 512, 96
LLOYD_STEPS = 5
SHAPE_COLUMNS = 4
FAR = 1e30
# By kind of feature: weight, spread, place, correlations, variances.
ONE_CLUSTER_PRIOR = np.array([0.25, 0.5, 0.25, 0.05, 0.05], np.float32)
EVERY_CLUSTER_PRIOR = np.array([0.2, 0.2, 0.3, 0.3, 0.2], np.float32)


class Mixture(NamedTuple):
    centres: Array  # (MAX_CLUSTERS, columns)
    used: Array  # (MAX_CLUSTERS,)
    means: Array  # of each cluster's local features
    silhouette: Array  # near 1 if rows are far closer to their own centre than to the next
    border: Array  # the share of rows near a border between clusters


def fit(points: Array) -> Mixture:
    """k-means for each k up to 12, side by side. The best silhouette wins."""
    rows = points[:FIT_ROWS, :FEW]
    to_seeds = squared_distances(rows, rows[:SEED_ROWS])

    def add_seed(nearest: Array, _: None) -> tuple[Array, Array]:
        best = jnp.minimum(to_seeds, nearest[:, None]).sum(axis=0).argmin()
        return jnp.minimum(nearest, to_seeds[:, best]), best

    seeds = rows[lax.scan(add_seed, jnp.full_like(rows[:, 0], FAR), length=MAX_CLUSTERS)[1]]

    def solve(used: Array) -> Mixture:
        def lloyd(centres: Array, _: None) -> tuple[Array, None]:
            return _cluster_means(_members(rows, centres, used), rows), None

        centres = lax.scan(lloyd, seeds, length=LLOYD_STEPS)[0]
        distances = jnp.where(used, squared_distances(rows, centres), FAR)
        two, which = lax.top_k(-distances, 2)
        own, other = -two[:, 0], -two[:, 1] + 1e-9
        between = squared_distances(centres, centres)[which[:, 0], which[:, 1]] + 1e-9
        border = jnp.clip(1 - (other - own) / between / 0.6, 0, 1).mean()
        return Mixture(centres, used, centres, 1 - jnp.sqrt(own / other).mean(), border)

    counts = np.arange(2, max(2, min(MAX_CLUSTERS, len(rows) // 8)) + 1)
    fits = jax.vmap(solve)(jnp.arange(MAX_CLUSTERS) < counts[:, None])
    # Splitting a true cluster costs less power than merging two, so lean towards more.
    best = jax.tree.map(lambda field: field[(fits.silhouette + 0.01 * counts).argmax()], fits)
    members = _members(rows, best.centres, best.used)
    return best._replace(
        means=_cluster_means(members, _local(rows - matmul(members, best.centres)))
    )


def features(model: Mixture, points: Array) -> Array:
    """(rows, clusters, features): membership, then `_local` less its mean in the cluster."""
    rows = points[:, :FEW]
    members = _members(rows, model.centres, model.used)
    local = _local(rows - matmul(members, model.centres)) - matmul(members, model.means)
    return members[:, :, None] * jnp.pad(local, ((0, 0), (1, 0)), constant_values=1)[:, None]


def evidence(model: Mixture, gaps: Gaps, rows: int) -> Array:
    """One cluster changed its weight, spread or place; or all their places, spreads or shapes."""
    d, count = model.centres.shape[1], model.used.sum()
    shaped = min(d, SHAPE_COLUMNS)
    kind = np.repeat(np.arange(5), [1, 1, d, shaped * (shaped - 1) // 2, shaped])
    # (kinds, features): each row sums one kind's squared z-scores.
    sums = (kind == np.arange(5)[:, None]).astype(np.float32)
    squares, sizes = matmul(sums, gaps.z**2), np.maximum(sums.sum(axis=1, keepdims=True), 1)

    in_one = joint_log_bayes_factor(squares, sizes, 10.0) + np.log(ONE_CLUSTER_PRIOR)[:, None]
    in_all = joint_log_bayes_factor(squares.sum(axis=0), sizes * count, 10.0)
    in_all += np.log(EVERY_CLUSTER_PRIOR)[:, None]
    together = log_bayes_factor(gaps.z[:, 1].sum(axis=0) / jnp.sqrt(count), 8.0) + np.log(0.3)
    in_one = jnp.where(model.used[:, None, None], in_one - jnp.log(count), -FAR)

    # Correlations that only one sample has within its clusters show in the pool at half strength.
    products = Gaps(*(field[:, kind == 3] for field in gaps))
    means = model.means[:, kind[1:] == 3, None] * gaps.mean[:, :1]
    pooled = lax.collapse(pooled_z(products._replace(mean=means), rows), 0, 2)
    pairs = sizes[3] * count
    hint = jnp.clip(((pooled**2).sum() - pairs) / jnp.sqrt(2 * pairs) - 1.5, -1.5, 2)
    correlated = in_step(lax.collapse(products.z, 0, 2), pooled, pairs) + hint
    return either(in_one, in_all, together, correlated)


def _local(offsets: Array) -> Array:
    """A row's distance from its centre, its offset, and the offset's products and squares."""
    shaped = offsets[:, :SHAPE_COLUMNS]
    distance = jnp.sqrt((offsets**2).sum(axis=1, keepdims=True))
    return jnp.hstack([distance, offsets, pair_products(shaped), shaped**2])


def _members(rows: Array, centres: Array, used: Array) -> Array:
    nearest = jnp.where(used, squared_distances(rows, centres), FAR).argmin(axis=1)
    return jax.nn.one_hot(nearest, len(centres), dtype=rows.dtype)


def _cluster_means(members: Array, values: Array) -> Array:
    return matmul(members.T, values) / jnp.maximum(members.sum(axis=0), 1)[:, None]
