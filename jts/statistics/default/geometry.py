"""The pooled rows in units of their own: rank scores, clipped values and principal components."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jts.numerics.products import matmul
from jts.numerics.ranks import uniform_scores
from jts.numerics.scaling import leading_subspace, standardise
from jts.statistics.default.columns import normal_scores

NARROW = 64  # columns. Wider data, such as images, is seen through its ranks and components
FEW = 8  # columns. Up to here they serve as coordinates themselves
COMPONENTS, SKETCHED, POWER_STEPS = 32, 48, 3
FIT_ROWS = 2048
CLIPPED_SHARE = 0.02


class Geometry(NamedTuple):
    """All are (N, ...) but the last."""

    uniform: Array  # mid-ranks in (0, 1)
    normal: Array  # centred normal scores. Heavily tied columns come out small, as they should
    values: Array  # standardised, with outliers pulled in; for wide data, centred ranks
    whitened: Array  # principal components of `values`, leading first, with variance 1 or 0
    radius: Array  # the squared length of `whitened`
    points: Array  # coordinates for distances
    variances: Array  # of the components


def embed(key: Array, ranks: Array, centred: Array | None) -> Geometry:
    uniform = uniform_scores(ranks)
    normal = normal_scores(uniform)
    normal = (normal - normal.mean(axis=0)) * (ranks.max(axis=0) > 0)
    if centred is None:
        values = (uniform - 0.5) * 12**0.5
        spanned = matmul(values, leading_subspace(key, values[:FIT_ROWS], SKETCHED, POWER_STEPS))
    else:
        values = spanned = standardise(_clip_outliers(centred.reshape(ranks.shape), uniform))

    variances, axes = jnp.linalg.eigh(matmul(spanned.T, spanned) / len(ranks))
    kept = COMPONENTS if centred is None else NARROW
    variances, axes = variances[::-1][:kept], axes[:, ::-1][:, :kept]
    variances = jnp.where(variances > 1e-4 * variances[0] + 1e-9, variances, 0)
    whitened = matmul(spanned, axes * jnp.where(variances > 0, jax.lax.rsqrt(variances), 0))

    if centred is None:
        # Directions tell images apart better than lengths do, and more so with a flatter spectrum.
        points = whitened * variances**0.35
        points *= jax.lax.rsqrt((points**2).sum(axis=1, keepdims=True) + 1e-12)
    else:
        points = values if ranks.shape[1] <= FEW else (whitened * variances**0.5)[:, :COMPONENTS]
    return Geometry(uniform, normal, values, whitened, (whitened**2).sum(axis=1), points, variances)


def _clip_outliers(columns: Array, uniform: Array) -> Array:
    low = jnp.where(uniform >= CLIPPED_SHARE, columns, jnp.inf).min(axis=0)
    high = jnp.where(uniform <= 1 - CLIPPED_SHARE, columns, -jnp.inf).max(axis=0)
    # A column that is constant but for its tails is left whole.
    margin = jnp.where(high > low, high / 4 - low / 4, jnp.inf)
    return jnp.clip(columns, low - margin, high + margin)
