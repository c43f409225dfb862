"""When two rounded scores count as equal."""

from typing import Any

import jax.numpy as jnp
from jax import Array


def at_least_first(scores: Array, tolerance: Any) -> Array:
    """Which scores reach the first along the last axis, within its tolerance. NaN does."""
    return ~(scores < (scores - tolerance)[..., :1])


def rounding_error(scores: Array) -> Array:
    """A few dozen roundings at the size of each score, or of a typical one if that is larger."""
    if not jnp.issubdtype(scores.dtype, jnp.floating):
        return jnp.zeros_like(scores)
    sizes = jnp.where(jnp.isfinite(scores), jnp.abs(scores), 0)
    return 32 * jnp.finfo(scores.dtype).eps * jnp.maximum(sizes, typical_size(sizes))


def typical_size(values: Array) -> Array:
    """The geometric mean of the non-zero sizes along the last axis: robust, and with no sort."""
    sizes = jnp.where(jnp.isfinite(values), jnp.abs(values), 0)
    logs = jnp.log(jnp.where(sizes > 0, sizes, 1)).sum(axis=-1, keepdims=True)
    counted = (sizes > 0).sum(axis=-1, keepdims=True)
    return jnp.where(counted > 0, jnp.exp(logs / jnp.maximum(counted, 1)), 0)
