"""Puts pooled columns on one scale, without labels."""

import jax
import jax.numpy as jnp
from jax import Array


def centre(rows: Array) -> Array:
    """Flattens rows to columns and subtracts their means. A constant column becomes exactly 0."""
    columns = rows.reshape(len(rows), -1)
    columns = columns - jax.lax.stop_gradient(jnp.clip(0, columns.min(0), columns.max(0)))
    return columns - columns.mean(axis=0)


def standardise(rows: Array) -> Array:
    """Columns of mean 0 and standard deviation 1; or 0 throughout, if constant."""
    columns = centre(rows)
    largest = jax.lax.stop_gradient(jnp.abs(columns).max(axis=0))
    columns = columns / jnp.where(largest > 0, largest, 1)  # so that squares cannot overflow
    return columns * jax.lax.rsqrt(jnp.where(largest > 0, (columns**2).mean(axis=0), 1))
