"""Evidence that the columns' correlations changed."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jts.core.device import matmul
from jts.omnibus.features import Gaps, either, joint_log_bayes_factor, log_bayes_factor
from jts.omnibus.geometry import NARROW, Geometry

PAIRED_COMPONENTS = 16


def coordinates(geometry: Geometry) -> Array:
    """What is paired: columns if they are few enough, and else leading components."""
    if geometry.normal.shape[1] > NARROW:
        return geometry.whitened[:, :PAIRED_COMPONENTS]
    return geometry.normal


def features(rows: Array) -> Array:
    first, second = np.triu_indices(rows.shape[1], 1)
    return (rows.T[first] * rows.T[second]).T


def pooled_z(products: Gaps, rows: int) -> Array:
    """How far each pair's pooled correlation is from none, in standard errors."""
    return jnp.where(products.variance > 0, products.mean * (rows / products.variance) ** 0.5, 0)


def pooled_evidence(rows: Array) -> Array:
    """A z-score for any correlation at all among the pooled columns."""
    pairs = max(1, math.comb(rows.shape[1], 2))
    upper = np.tri(rows.shape[1], k=-1, dtype=np.float32).T
    z = upper * matmul(rows.T, rows) * jax.lax.rsqrt(matmul(rows.T**2, rows**2) + 1e-9)
    return jnp.maximum(((z**2).sum() - pairs) / math.sqrt(2), jnp.abs(z.sum())) / math.sqrt(pairs)


def one_pair(products: Gaps, rows: int) -> Array:
    """If one sample lacks a correlation that the other has, the pool shows half of it."""
    z, pooled = jnp.abs(products.z), jnp.minimum(jnp.abs(pooled_z(products, rows)), 3.5)
    hinted = 0.4 * z**2 + 0.35 * pooled**2 + 0.3 * z * pooled - 4
    return either(hinted, log_bayes_factor(z, 12.0) - 1)


def in_step(z: Array, pooled: Array, pairs: Any) -> Array:
    """Every pair changes a little, and more so in step with its pooled correlation."""
    aligned = (z * pooled).sum(axis=0) * jax.lax.rsqrt((pooled**2).sum() + 1e-6)
    return joint_log_bayes_factor((z**2).sum(axis=0), pairs, 4.0) + log_bayes_factor(aligned, 3.0)


def many_pairs(products: Gaps, rows: int) -> Array:
    """All pairs change by one amount, or as `in_step` has it."""
    z, pooled = products.z, pooled_z(products, rows)
    # The pool says which is more likely: pairs that change together are correlated alike.
    alike = jnp.minimum(pooled.sum() ** 2 / len(z) / 4, 3) - 1.5
    together = log_bayes_factor(z.sum(axis=0) / math.sqrt(len(z)), 12.0)
    return either(together + alike, in_step(z, pooled, len(z)))
