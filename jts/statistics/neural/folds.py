"""The parts of the training rows that an ensemble's members validate on."""

import jax.numpy as jnp
from jax import Array

from jts.numerics.frozen import Frozen
from jts.numerics.tiles import Count, present
from jts.resampling.labellings import Labellings
from jts.statistics.neural.features import thin

FOLDS, FOLD_ROWS = 4, 4096


class Folds(Frozen):
    """One fold for each member. They share no row, and hold no padding of the pool."""

    rows: Array  # (members, size) indices. After `count` of them, each fold repeats its own
    count: Count

    @classmethod
    def of(cls, observed: Labellings, members: int) -> "Folds":
        """Each has the same share of x.

        A fold takes a run of each sample's rows, which keeps pairs and clusters together.
        """
        labels, n = observed.labels[:, 0], observed.n[0]
        seen = jnp.where(labels, jnp.cumsum(labels), jnp.cumsum(~labels))
        progress = (seen - 0.5) / jnp.where(labels, n, observed.count - n)
        order = jnp.argsort(jnp.where(observed.present, progress, jnp.inf))
        quarter = observed.count // FOLDS
        places, count = thin(jnp.arange(observed.capacity // FOLDS) % quarter, quarter, FOLD_ROWS)
        return cls(order[jnp.arange(members)[:, None] * quarter + places], count)

    @property
    def present(self) -> Array:
        return present(self.rows.shape[1], self.count)

    def training_shares(self, observed: Labellings) -> Array:
        """(capacity, members) factors on the rows' weights: 0 on a member's own fold."""
        members = len(self.rows)
        shares = jnp.full((observed.capacity, members), 1 / (1 - self.count / observed.count))
        return shares.at[self.rows, jnp.arange(members)[:, None]].set(0)
