"""Row weights that treat equal rows alike, wherever the shuffle put them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jts.core.frozen import Frozen


class Repeats(Frozen):
    """For each row, an id that it shares with the rows equal to it, and how many those are."""

    ids: Array
    counts: Array

    def shares(self, chosen: Array) -> Array:
        """For each row, the share of its equals that are among the (N,) chosen.

        As weights these give the chosen rows' empirical law, and depend on nothing but that law.
        """
        totals = jax.ops.segment_sum(chosen.astype(jnp.int32), self.ids, len(self.ids))
        return totals[self.ids] / self.counts


def find_repeats(rows: Array) -> Repeats:
    """Sorts (N, d) rows by a 64-bit hash, which puts equal ones side by side: O(Nd + N log N)."""
    words = lax.bitcast_convert_type(jnp.where(rows == 0, 0, rows), jnp.uint32)
    words = words.reshape(len(rows), -1)
    salts = np.random.default_rng(0).integers(2**32, size=(2, 2, 1, words.shape[1]), dtype="u4") | 1
    mixed = (words ^ (words >> 16)) * salts[0]
    order = jnp.lexsort(((mixed ^ (mixed >> 16)) * salts[1]).sum(axis=-1, dtype=jnp.uint32))
    differs = (words[order] != words[jnp.roll(order, 1)]).any(axis=1).at[0].set(False)
    ids = jnp.zeros(len(rows), jnp.int32).at[order].set(jnp.cumsum(differs, dtype=jnp.int32))
    return Repeats(ids, jnp.bincount(ids, length=len(rows))[ids])
