"""The rows that a classifier learns from."""

import jax.numpy as jnp
from jax import Array

from jts.numerics.tiles import Count
from jts.resampling.labellings import Labellings
from jts.resampling.padding import Padded


class Examples(Padded):
    """Labelled rows with weights. Rows that depend on each other should be adjacent."""

    rows: Array  # the padding repeats real rows
    labels: Array  # true for x
    weights: Array  # not negative, and 0 on padding. Only their ratios within a sample matter

    @classmethod
    def of(cls, rows: Array, observed: Labellings) -> "Examples":
        # Whole clusters can leave a sample with no rows, and so the padding with no mass.
        masses = jnp.where(observed.present, observed.masses(rows.dtype)[:, 0], 0)
        return cls(rows, observed.labels[:, 0], jnp.abs(masses), real=observed.real)

    @property
    def capacity(self) -> int:
        return len(self.rows)

    @property
    def masses(self) -> Array:
        """The weights, summing to 1 over x and to -1 over y."""
        of_x, of_y = (
            jnp.where(side, self.weights, 0).sum() for side in (self.labels, ~self.labels)
        )
        masses = self.weights / jnp.where(self.labels, of_x, -of_y)
        return jnp.where(self.weights == 0, 0, masses).astype(self.rows.dtype)

    def take(self, rows: Array, count: Count) -> "Examples":
        """These rows, of which the first `count` are real."""
        taken = Examples(self.rows[rows], self.labels[rows], self.weights[rows], real=count)
        return taken.updated(weights=taken.weights * taken.present)
