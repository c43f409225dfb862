"""The parts of the training rows that an ensemble's members validate on."""

import jax.numpy as jnp
from jax import Array

from jts.numerics.frozen import Frozen
from jts.numerics.tiles import Count, present
from jts.statistics.neural.examples import Examples
from jts.statistics.neural.features import thin

FOLDS, FOLD_ROWS = 4, 4096


class Folds(Frozen):
    """One fold for each member. They share no row, and hold no padding of the pool."""

    rows: Array  # (members, size) indices. After `count` of them, each fold repeats its own
    count: Count

    @classmethod
    def of(cls, examples: Examples, members: int) -> "Folds":
        """Each has the same share of x.

        A fold takes a run of each sample's rows, which keeps pairs and clusters together.
        """
        labels, n = examples.labels, (examples.labels & examples.present).sum()
        seen = jnp.where(labels, jnp.cumsum(labels), jnp.cumsum(~labels))
        progress = (seen - 0.5) / jnp.where(labels, n, examples.count - n)
        order = jnp.argsort(jnp.where(examples.present, progress, jnp.inf))
        quarter = jnp.maximum(examples.count // FOLDS, 1)
        places, count = thin(jnp.arange(examples.capacity // FOLDS) % quarter, quarter, FOLD_ROWS)
        return cls(order[jnp.arange(members)[:, None] * quarter + places], count)

    @property
    def present(self) -> Array:
        return present(self.rows.shape[1], self.count)

    def training_shares(self, examples: Examples) -> Array:
        """(capacity, members) factors on the rows' weights: 0 on a member's own fold."""
        members = len(self.rows)
        shares = jnp.full((examples.capacity, members), 1 / (1 - self.count / examples.count))
        return shares.at[self.rows, jnp.arange(members)[:, None]].set(0)
