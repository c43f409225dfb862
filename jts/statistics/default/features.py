"""Gaps in the means of label-free features, and the evidence in them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jts.numerics.tiles import sum_over_rows
from jts.resampling.contrast import Contrast, count_x, to_signs

OVERWHELMING = 40
CONSTANT = 1e-5  # a feature whose variance is this share of its mean square is only rounding


class Gaps(NamedTuple):
    """For a feature of shape (rows, ...), each has shape (..., batch) or (..., 1)."""

    gap: Array  # the mean over x less the mean over y
    mean: Array  # pooled
    variance: Array  # pooled
    z: Array  # the gap over its standard deviation under free relabelling


def feature_gaps(
    features: Callable[[Any], dict[str, Array]], rows: Any, labels: Array
) -> dict[str, Gaps]:
    """Builds named features a tile of rows at a time, and takes their gaps in one product."""
    shapes = jax.eval_shape(features, rows)
    names, dtype, total = sorted(shapes), jax.tree.leaves(shapes)[0].dtype, len(labels)
    sizes = [math.prod(shapes[name].shape[1:]) for name in names]

    signs, contrast = to_signs(labels), Contrast.of(labels, dtype)
    n = count_x(labels).astype(dtype)

    def sums(tile: Any, signs: Array) -> tuple[Array, ...]:
        built = features(tile)
        matrix = jnp.hstack([built[name].reshape(len(signs), -1) for name in names])
        matrix = jnp.where(signs[:, :1] != 0, matrix, 0).T
        return contrast.product(matrix, signs), *((matrix**k).sum(1, keepdims=True) for k in (1, 2))

    gap, first, second = sum_over_rows(sums, rows, signs, sum(sizes))
    mean, variance = first / total, second / total - (first / total) ** 2
    variance = jnp.where(variance > CONSTANT * second / total + 1e-12, variance, 0)
    inverse_sd = jnp.where(variance > 0, jax.lax.rsqrt(variance), 0)
    z = gap * inverse_sd * jnp.sqrt(n * (total - n) * (total - 1) / total**2.0)
    ends = np.cumsum(sizes)
    return {
        name: Gaps(
            *(
                field[end - size : end].reshape(*shapes[name].shape[1:], field.shape[1])
                for field in (gap, mean, variance, z)
            )
        )
        for name, size, end in zip(names, sizes, ends, strict=True)
    }


def log_bayes_factor(z: Array, prior_variance: Any) -> Array:
    """The evidence for z ~ N(0, 1 + prior_variance) against z ~ N(0, 1)."""
    return joint_log_bayes_factor(z**2, 1, prior_variance)


def joint_log_bayes_factor(squares: Array, count: Any, strength: Any) -> Array:
    """The same for `count` z-scores, from their summed squares.

    Each gets a prior variance of strength / sqrt(count), which keeps the change equally visible.
    """
    variance = strength / count**0.5
    log1p = jnp.log1p if isinstance(variance, Array) else np.log1p
    return (variance / (1 + variance) * squares - count * log1p(variance)) / 2


def either(*log_factors: Array) -> Array:
    """The log of the summed Bayes factors, each given as (..., batch).

    Overwhelming evidence is compressed, so that no maximum need be found first: that compiles to
    half as many kernels as `logsumexp`.
    """
    total: Any = jnp.finfo(log_factors[0].dtype).tiny
    for values in log_factors:
        factors = jnp.exp(jnp.minimum(values, OVERWHELMING)) * jnp.maximum(
            values - OVERWHELMING + 1, 1
        )
        total += factors.sum(axis=tuple(range(values.ndim - 1)))
    return jnp.log(total)
