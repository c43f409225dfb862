"""Finds a box, bounded on few columns, that holds very different shares of the two samples."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jts.resampling.labellings import contrast

SLABS = 64
MAX_BOUNDED = 3  # columns
STEPS = 6
BOUND_COST = 0.5  # a bound must widen the gap by this many times sqrt(1/n + 1/m)


class Box(NamedTuple):
    """Slabs low <= s < high on each column."""

    low: Array
    high: Array

    def excludes(self, slabs: Array) -> Array:
        return (slabs < self.low) | (slabs >= self.high)

    def cost(self) -> Array:
        return (self.low > 0).astype(int) + (self.high < SLABS)


def find_region(
    uniform: Array, in_x: Array, eligible: Array, hint: Array
) -> tuple[Array, Array, Array]:
    """For each column the rows at the box's lower and upper bound, or -1; and the rows inside.

    Coordinate ascent: each step gives the best interval to the `eligible` column that gains most.
    A change in dependence shows on no single column, so it also starts from both halves of `hint`.
    """
    d = uniform.shape[1]
    slabs = jnp.minimum(uniform * SLABS, SLABS - 1).astype(jnp.int32)
    weights = contrast(in_x, uniform.dtype)
    price = BOUND_COST * jnp.sqrt((weights**2).sum())
    ends = jnp.triu_indices(SLABS + 1, 1)
    intervals = Box(*(end.astype(jnp.int32) for end in ends))

    def improve(box: Box, _: None) -> tuple[Box, Array]:
        excluded = box.excludes(slabs)
        by_others = excluded.sum(axis=1, keepdims=True) - excluded
        mass = jax.vmap(lambda s, w: jnp.bincount(s, w, length=SLABS), 1)(
            slabs, weights[:, None] * (by_others == 0)
        )
        below = jnp.pad(mass.cumsum(axis=1), ((0, 0), (1, 0)))
        gaps = jnp.abs(below[:, intervals.high] - below[:, intervals.low])
        cost = box.cost()
        worth = gaps - price * (intervals.cost() + (cost.sum() - cost)[:, None])
        allowed = (cost > 0) | (eligible & ((cost > 0).sum() < MAX_BOUNDED))
        worth = jnp.where(allowed[:, None], worth, -jnp.inf)
        column, best = jnp.divmod(worth.argmax(), len(intervals.low))
        moved = jax.tree.map(
            lambda ends, options: ends.at[column].set(options[best]), box, intervals
        )
        return moved, worth.max()

    def ascend(bounds: Array) -> tuple[Box, Array]:
        whole = Box(jnp.zeros(d, jnp.int32), jnp.full(d, SLABS, jnp.int32))
        start = Box(whole.low.at[hint].set(bounds[0]), whole.high.at[hint].set(bounds[1]))
        box, worth = lax.scan(improve, start, length=STEPS)
        return box, worth[-1]

    starts = jnp.array([[0, SLABS], [0, SLABS // 2], [SLABS // 2, SLABS]], jnp.int32)
    boxes, worth = lax.map(ascend, starts)
    box = jax.tree.map(lambda ends: ends[worth.argmax()], boxes)
    excluded = box.excludes(slabs)
    lowest, highest = (jnp.where(excluded, 2, side).argmin(axis=0) for side in (uniform, -uniform))
    return (
        jnp.where((slabs < box.low).any(axis=0), lowest, -1),
        jnp.where((slabs >= box.high).any(axis=0), highest, -1),
        ~excluded.any(axis=1),
    )
