"""Evidence that rows got smoother or rougher, where neighbouring columns are alike.

Blur and pixel noise lie in the trailing principal components, which the other parts drop.
"""

import math

import jax.numpy as jnp
from jax import Array

SHORTEST_AXIS = 4  # colour channels have no order


def roughness(normal: Array, row_shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Each row's roughness, and a z-score for the columns' order meaning anything.

    Roughness is the mean squared second difference along the row's axes, over what shuffled
    columns would give.
    """
    rows = normal.reshape(len(normal), *row_shape)
    axes = [axis for axis in range(1, rows.ndim) if rows.shape[axis] >= SHORTEST_AXIS]
    if not axes:
        return jnp.ones_like(normal[:, 0]), jnp.zeros((), normal.dtype)
    bends = [(jnp.diff(rows, 2, axis) ** 2).reshape(len(rows), -1).mean(axis=1) for axis in axes]
    ratio = (sum(bends) / len(axes) + 1e-6) / (6 * normal.var(axis=1, ddof=1) + 1e-6)
    return ratio, (1 - ratio.mean()) * 0.7 * math.sqrt(normal.size)
