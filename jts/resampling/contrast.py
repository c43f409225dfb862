"""Labellings as weights: 1/n on the rows called x, and -1/m on the others."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jts.numerics.device import matmul, on_accelerator


def count_x(labels: Array) -> Array:
    """How many rows each labelling calls x."""
    # XLA widens a sum's whole input in memory first, so the first stage stays in bytes.
    whole = len(labels) // 32 * 32
    blocks = labels[:whole].reshape(whole // 32, 32, *labels.shape[1:]).sum(axis=1, dtype=jnp.uint8)
    return blocks.sum(axis=0, dtype=jnp.int32) + labels[whole:].sum(axis=0, dtype=jnp.int32)


def contrast(labels: Array, dtype: Any = float) -> Array:
    """Weights of 1/n on x and -1/m on y, so that `features.T @ contrast` is the gap in means."""
    return jnp.where(labels, *Contrast.of(labels, dtype))


def to_signs(labels: Array) -> Array:
    """+1 on x and -1 on y, in a quarter of the memory of weights. That leaves 0 for padding."""
    return jnp.where(labels, jnp.int8(1), jnp.int8(-1))


class Contrast(NamedTuple):
    """The two weights of each labelling, to be applied to a tile of signs at a time."""

    on_x: Array
    on_y: Array

    @classmethod
    def of(cls, labels: Array, dtype: Any) -> "Contrast":
        n = count_x(labels).astype(dtype)
        return cls(1 / n, -1 / (len(labels) - n))

    def weights(self, signs: Array) -> Array:
        return signs * jnp.where(signs > 0, self.on_x, -self.on_y)

    def product(self, matrix: Array, signs: Array) -> Array:
        """matrix @ weights(signs), in full precision.

        An accelerator's matrix units take bfloat16. Three such pieces hold a float32 matrix
        exactly, and two weights are an affine function of their own roundings. So three passes
        lose nothing, where a general product takes six, or leaves the matrix units idle.
        """
        if not on_accelerator() or matrix.dtype != jnp.float32 or signs.shape[1] == 1:
            return matmul(matrix, self.weights(signs))
        coarse = Contrast(*map(_leading_bits, self))
        high = _leading_bits(matrix)
        middle = _leading_bits(matrix - high)
        pieces = jnp.stack([high, middle, matrix - high - middle]).astype(jnp.bfloat16)
        rounded = coarse.weights(signs).astype(jnp.bfloat16)
        sums = jnp.matmul(pieces, rounded, preferred_element_type=jnp.float32).sum(axis=0)
        totals = jnp.where(signs[:, 0] != 0, matrix, 0).sum(axis=-1, keepdims=True)
        shift = self.on_y * coarse.on_x - self.on_x * coarse.on_y
        span = coarse.on_x - coarse.on_y
        return (self.on_x - self.on_y) / span * sums + shift / span * totals


def _leading_bits(values: Array) -> Array:
    """Rounds to bfloat16's precision. XLA would optimise a cast there and back away."""
    return lax.reduce_precision(values, exponent_bits=8, mantissa_bits=7)
