"""Puts pooled columns on one scale and finds their leading axes, without labels."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jts.numerics.device import matmul
from jts.numerics.ranks import sort_lines
from jts.numerics.ties import typical_size

MEDIAN_ROWS, FITTING_ROWS = 127, 8192
TYPICAL_NORMAL = 0.53  # the geometric mean of |z|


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


def bulk(rows: Array) -> tuple[Array, Array]:
    """Each column's middle, and a unit that is about the sd of its bulk; infinite if constant."""
    few = thin(rows, MEDIAN_ROWS).reshape(-1, rows[0].size).T
    count = few.shape[1]
    middle = _order_statistic(few, jnp.full((len(few), 1), count // 2))
    gaps = jnp.abs(few - middle)
    quartile = _order_statistic(gaps, count - 1 - (gaps > 0).sum(axis=1, keepdims=True) // 4)
    # The geometric mean also sees rare values, but a few vast ones, such as codes for missing
    # data, would inflate it. The upper quartile of the non-zero gaps caps it.
    typical = typical_size(thin(rows, FITTING_ROWS).reshape(-1, len(few)).T - middle)
    typical = jnp.minimum(typical, jnp.where(quartile > 0, quartile, jnp.inf))
    unit = jnp.where(typical > 0, typical / TYPICAL_NORMAL, jnp.inf)
    return middle.reshape(rows.shape[1:]), unit.reshape(rows.shape[1:])


def leading_subspace(key: Array, rows: Array, count: int, steps: int) -> Array:
    """An orthonormal (d, count) basis near the leading principal axes of centred rows.

    Subspace iteration is linear in d, where an eigensolver is cubic.
    """

    def iterate(basis: Array, _: None) -> tuple[Array, None]:
        return jnp.linalg.qr(matmul(rows.T, matmul(rows, basis)))[0], None

    start = jax.random.uniform(key, (rows.shape[1], count), rows.dtype, -1, 1)
    return jax.lax.scan(iterate, start, length=steps)[0]


def thin(rows: Array, most: int) -> Array:
    """At most `most` evenly spaced rows."""
    return rows[:: math.ceil(len(rows) / most)]


def _order_statistic(lines: Array, places: Array) -> Array:
    order, _ = sort_lines(lines)
    return jnp.take_along_axis(lines, jnp.take_along_axis(order, places, axis=1), axis=1)
