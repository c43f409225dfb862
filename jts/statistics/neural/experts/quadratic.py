"""An expert for changed covariances, in whichever directions they lie.

With w a row's whitened components, D is the gap in the mean of w w', and the score is w' D^3 w.
The cube keeps the leading eigenvectors of D and drops its noise. The other variants use g w w',
with g the side of the leading component that the row is on, for a change that differs between
two modes.
"""

from typing import Self

import jax.numpy as jnp
from jax import Array, lax

from jts.numerics.products import matmul
from jts.numerics.tiles import map_tiles, sum_over_rows, tile_rows
from jts.statistics.neural.experts.expert import Expert, Lesson
from jts.statistics.neural.experts.view import View

COMPONENTS = 32
DAMPING = 4  # the mean square of a row's components, past which it is drawn in


class Quadratic(Expert):
    forms: Array  # (variants, members, components, components): D^3, then G and G^3 for g w w'

    @classmethod
    def fit(cls, key: Array, view: View, lesson: Lesson) -> tuple[Self, Array]:
        def gaps(whitened: Array, masses: Array) -> Array:
            products, side = _products(whitened)
            return matmul(jnp.stack([masses.T, masses.T * side[None]]), products)

        k = min(COMPONENTS, view.whitened.shape[1])
        sums = sum_over_rows(gaps, view.whitened, lesson.masses.T, k**2, lesson.count)
        z = (sums / lesson.noise[None] ** 0.5).reshape(2, -1, k, k)
        cubes = matmul(z, matmul(z, z))
        fitted = cls(jnp.stack([cubes[0], z[1], cubes[1]]))
        size = tile_rows(k**2, len(view.whitened), lesson.count)
        return fitted, map_tiles(lambda tile: fitted(tile).T, view, size, lesson.count).T

    def __call__(self, view: View) -> Array:
        products, side = _products(view.whitened)
        scores = matmul(self.forms.reshape(*self.forms.shape[:2], -1), products.T)
        return jnp.concatenate([scores[:1], scores[1:] * side[None, None]])


def _products(whitened: Array) -> tuple[Array, Array]:
    """(rows, components^2) bounded products, less about their means; and g."""
    w = whitened[:, :COMPONENTS]
    w *= lax.rsqrt(1 + (w**2).mean(axis=1, keepdims=True) / DAMPING)
    means = jnp.eye(w.shape[1], dtype=w.dtype) * DAMPING / (1 + DAMPING)
    return (w[:, :, None] * w[:, None] - means[None]).reshape(len(w), -1), jnp.tanh(w[:, 0])
