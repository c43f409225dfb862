"""Evidence that the dependence between columns changed: their correlations, or how they curve."""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jts.numerics.products import matmul
from jts.statistics.default.features import Gaps, either, joint_log_bayes_factor, log_bayes_factor
from jts.statistics.default.geometry import NARROW, Geometry

PAIRED_COMPONENTS = 16
CURVED_COLUMNS, CURVED_COMPONENTS = 12, 6


def coordinates(geometry: Geometry) -> Array:
    """What is paired: columns if they are few enough, and else leading components."""
    if geometry.normal.shape[1] > NARROW:
        return geometry.whitened[:, :PAIRED_COMPONENTS]
    return geometry.normal


def pair_products(rows: Array, pairs: Any = None) -> Array:
    """For the (first, second) columns given, or for all pairs."""
    first, second = np.triu_indices(rows.shape[1], 1) if pairs is None else pairs
    return (rows.T[first] * rows.T[second]).T


def curved_coordinates(geometry: Geometry) -> Array:
    """The same for products of three, which grow in number faster."""
    if geometry.normal.shape[1] > CURVED_COLUMNS:
        return geometry.whitened[:, :CURVED_COMPONENTS]
    return geometry.normal


def curved_products(rows: Array) -> Array:
    """a^2 b for a bend, a^2 b^2 for spreads that move together, and a b c for an interaction."""
    d = rows.shape[1]
    square, one = range(d, 2 * d), 2 * d
    factors = np.array(
        [(square[a], b, one) for a, b in itertools.permutations(range(d), 2)]
        + [(a, b, one) for a, b in itertools.combinations(square, 2)]
        + list(itertools.combinations(range(d), 3)),
        int,
    ).reshape(-1, 3)
    terms = jnp.hstack([rows, rows**2 - 1, jnp.ones_like(rows[:, :1])]).T
    return (terms[factors[:, 0]] * terms[factors[:, 1]] * terms[factors[:, 2]]).T


def pooled_z(products: Gaps, rows: int) -> Array:
    """How far each pair's pooled correlation is from none, in standard errors."""
    return jnp.where(products.variance > 0, products.mean * (rows / products.variance) ** 0.5, 0)


def pooled_evidence(rows: Array) -> Array:
    """A z-score for any correlation at all among the pooled columns."""
    pairs = max(1, math.comb(rows.shape[1], 2))
    upper = np.tri(rows.shape[1], k=-1, dtype=np.float32).T
    z = upper * matmul(rows.T, rows) * jax.lax.rsqrt(matmul(rows.T**2, rows**2) + 1e-9)
    return jnp.maximum(((z**2).sum() - pairs) / math.sqrt(2), jnp.abs(z.sum())) / math.sqrt(pairs)


def one_product(products: Gaps, rows: int) -> Array:
    """If one sample lacks a dependence that the other has, the pool shows half of it."""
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
