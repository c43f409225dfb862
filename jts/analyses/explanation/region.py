"""Finds a box, bounded on few columns, that holds very different shares of the two samples."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jts.numerics.products import add_by_place
from jts.resampling.labellings import Labellings

SLABS = 64
MAX_BOUNDED = 3  # columns
STEPS = 6
BOUND_COST = 0.5  # a bound must widen the gap by this many times sqrt(1/n + 1/m)


class Box(NamedTuple):
    """Slabs low <= s < high on each column. A gap, in slab -1, is outside any bound."""

    low: Array
    high: Array

    def excludes(self, slabs: Array) -> Array:
        return (self.cost() > 0) & ((slabs < self.low) | (slabs >= self.high))

    def cost(self) -> Array:
        return (self.low > 0).astype(int) + (self.high < SLABS)


def find_region(
    uniform: Array, gaps: Array, eligible: Array, observed: Labellings
) -> tuple[Array, Array, Array]:
    """For each column the rows at the box's lower and upper bound, or -1; and the rows inside.

    Coordinate ascent: each step gives the best interval to the `eligible` column that gains most.
    A change in dependence shows on no single column, so it also starts from each half of the first.
    """
    d, sizes, amounts = uniform.shape[1], observed.sizes(), observed.amounts()
    shares = amounts / amounts.sum(axis=0, keepdims=True)
    masses = jnp.repeat(shares[:, 0] - shares[:, 1], d)
    slabs = jnp.where(gaps, -1, jnp.minimum(uniform * SLABS, SLABS - 1).astype(jnp.int32))
    price = BOUND_COST * lax.rsqrt(sizes.harmonic)
    intervals = Box(*(end.astype(jnp.int32) for end in jnp.triu_indices(SLABS + 1, 1)))

    def improve(box: Box, _: None) -> tuple[Box, Array]:
        excluded = box.excludes(slabs)
        inside = (excluded.sum(axis=1, keepdims=True) == excluded) & observed.present[:, None]
        places = jnp.where(inside & ~gaps, jnp.arange(d) * SLABS + slabs, -1).ravel()
        mass = add_by_place(masses, places, d * SLABS).reshape(d, SLABS)
        below = jnp.pad(mass.cumsum(axis=1), ((0, 0), (1, 0)))
        cost = box.cost()
        worth = jnp.abs(below[:, intervals.high] - below[:, intervals.low])
        worth -= price * (intervals.cost() + (cost.sum() - cost)[:, None])
        allowed = (cost > 0) | (eligible & ((cost > 0).sum() < MAX_BOUNDED))
        worth = jnp.where(allowed[:, None], worth, -jnp.inf)
        column, best = jnp.divmod(worth.argmax(), len(intervals.low))
        moved = jax.tree.map(lambda ends, all_: ends.at[column].set(all_[best]), box, intervals)
        return moved, worth.max()

    def ascend(bounds: Array) -> tuple[Box, Array]:
        whole = Box(jnp.zeros(d, jnp.int32), jnp.full(d, SLABS, jnp.int32))
        start = Box(whole.low.at[0].set(bounds[0]), whole.high.at[0].set(bounds[1]))
        box, worth = lax.scan(improve, start, length=STEPS)
        return box, worth[-1]

    starts = jnp.array([[0, SLABS], [0, SLABS // 2], [SLABS // 2, SLABS]], jnp.int32)
    boxes, worth = lax.map(ascend, starts)
    box = jax.tree.map(lambda ends: ends[worth.argmax()], boxes)
    box = Box(box.low * eligible, jnp.where(eligible, box.high, SLABS))
    excluded = box.excludes(slabs)
    lowest, highest = (jnp.where(excluded, 2, side).argmin(axis=0) for side in (uniform, -uniform))
    return (
        jnp.where((~gaps & (slabs < box.low)).any(axis=0), lowest, -1),
        jnp.where((slabs >= box.high).any(axis=0), highest, -1),
        ~excluded.any(axis=1),
    )
