"""Draws or enumerates the labellings that a design allows.

A batch of labellings is a bool array (N, batch): one column each, true for the rows called x.
Every design is a case of one rule. Rows form units, units form strata, and a labelling calls x as
many units of each stratum as the observed one does.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jts.numerics.device import on_accelerator
from jts.numerics.frozen import Frozen, static
from jts.numerics.keys import random_order, scramble


class Grouping(Frozen):
    """The observed labels of the pooled rows, and what ties rows together."""

    labels: Any
    strata: Any = None  # None: one stratum
    clusters: Any = None  # None: each row is a unit. Otherwise a unit shares label and cluster id
    paired: bool = static(default=False)  # rows i and i + N / 2 form a stratum

    def take(self, rows: Array) -> "Grouping":
        return jax.tree.map(lambda ids: jnp.asarray(ids)[rows], self)


def shuffled_rows(key: Array, grouping: Grouping) -> Array:
    """A row order that says nothing of the labels. Partners stay half a pool apart."""
    order = random_order(key, len(grouping.labels))
    if not grouping.paired:
        return order
    half = len(order) // 2
    arrival = jnp.zeros_like(order).at[order].set(jnp.arange(len(order), dtype=order.dtype))
    earlier = order[jnp.nonzero(arrival[(order + half) % len(order)] > arrival[order], size=half)]
    return jnp.concatenate([earlier, (earlier + half) % len(order)])


class Units(Frozen):
    """The rows in the order of selection: by stratum, then x before y, then by cluster."""

    leads: Array  # the row speaks for its unit
    left: Array  # units of its stratum from this row on
    quota: Array  # at the first row of a stratum, the units to call x; else 0
    bounds: tuple[Array, Array] | None  # where the row's stratum starts and ends
    source: Array | None  # for each pooled row, where the leader of its unit stands
    paired: bool = static(default=False)

    def max_batch(self, budget: int) -> int:
        """The most labellings to draw at once. The wide way holds a priority for every label."""
        each = (8 if self.bounds is None else 20) if on_accelerator() else 1
        return max(32, budget // (each * len(self.left)))

    def draw(self, key: Array, indices: Array) -> Array:
        """Uniform labellings. Each depends on the key and its own index alone."""
        words = jax.random.key_data(key)
        first = _hash(indices.astype(jnp.uint32), words[0], words[-1])
        second = _hash(first, words[-1], words[0])
        rows = jnp.arange(len(self.left), dtype=jnp.uint32)

        def priority(row: Array) -> Array:
            return _hash(row, first, second)

        if self.paired:
            swapped = priority(rows[: len(rows) // 2, None]) >= np.uint32(2**31)
            return jnp.concatenate([~swapped, swapped])
        if on_accelerator():
            return self._to_pool(self._lowest(priority(rows[:, None])))

        def choose(state: None, row: Array, needed: Array, left: Array) -> tuple[None, Array]:
            uniform = (priority(row) >> 1).astype(jnp.int32).astype(jnp.float32)
            return state, uniform * left < needed.astype(jnp.float32) * 2.0**31

        return self._select(choose, None, len(indices))

    def enumerate(self, n_splits: int, indices: Array) -> Array:
        """Labellings by their place in a list of them all, which starts with the observed one."""

        def choose(state: Any, row: Array, needed: Array, left: Array) -> tuple[Any, Array]:
            index, ways = state
            # Multiplying by the smaller count keeps the product inside int32.
            rarer = ways * jnp.minimum(needed, left - needed) // jnp.maximum(left, 1)
            ways_taking = jnp.where(2 * needed <= left, rarer, ways - rarer)
            take = index < ways_taking
            after = (index - ways_taking * ~take, jnp.where(take, ways_taking, ways - ways_taking))
            return jax.tree.map(lambda a, b: jnp.where(self.leads[row], a, b), after, state), take

        return self._select(choose, (indices, jnp.full_like(indices, n_splits)), len(indices))

    def _select(self, choose: Callable[..., tuple[Any, Array]], state: Any, batch: int) -> Array:
        """Selection sampling: a unit is taken in needed / left of the labellings."""

        def step(carry: Any, unit: Any) -> tuple[Any, Array]:
            (needed, state), (row, leads, left, quota) = carry, unit
            needed += quota
            state, take = choose(state, row, needed, left)
            take = leads & (take | (needed == left))
            return (needed - take, state), take

        rows = jnp.arange(len(self.left), dtype=jnp.uint32)
        start = (jnp.zeros(batch, jnp.int32), state)
        return self._to_pool(lax.scan(step, start, (rows, self.leads, self.left, self.quota))[1])

    def _lowest(self, priorities: Array) -> Array:
        """Takes the units of lowest priority, finding the cut bit by bit: 32 wide steps, not N."""
        starts = 0 if self.bounds is None else self.bounds[0]
        quota = self.quota[starts][..., None]

        def units_below(cut: Array) -> Array:
            below = (priorities < cut) & self.leads[:, None]
            if self.bounds is None:
                return below.sum(axis=0, dtype=jnp.int32)
            totals = jnp.pad(jnp.cumsum(below, axis=0, dtype=jnp.int32), ((1, 0), (0, 0)))
            return totals[self.bounds[1]] - totals[self.bounds[0]]

        def refine(cut: Array, bit: Array) -> tuple[Array, None]:
            return jnp.where(units_below(cut | bit) < quota, cut | bit, cut), None

        cut = jnp.zeros_like(priorities[0] if self.bounds is None else priorities)
        cut, _ = lax.scan(refine, cut, jnp.uint32(2**31) >> jnp.arange(32, dtype=jnp.uint32))
        return (priorities <= cut) & (quota > 0)

    def _to_pool(self, taken: Array) -> Array:
        return taken if self.source is None else taken[self.source]


def arrange_units(grouping: Grouping, ordered: bool) -> Units:
    """Lines the units up. Only enumeration needs free rows `ordered`, with x first."""
    labels, total = grouping.labels, len(grouping.labels)
    row = jnp.arange(total, dtype=jnp.int32)
    if grouping.paired:
        grouping = replace(grouping, strata=row % (total // 2))
    if grouping.strata is None and grouping.clusters is None and not ordered:
        quota = jnp.where(row == 0, labels.sum(dtype=jnp.int32), 0)
        return Units(jnp.ones(total, bool), total - row, quota, None, None)

    strata = jnp.zeros_like(row) if grouping.strata is None else grouping.strata
    clusters = row if grouping.clusters is None else grouping.clusters
    strata, in_y, clusters, order = lax.sort((strata, ~labels, clusters, row), num_keys=3)

    def changes(ids: Array) -> Array:
        return (ids != jnp.roll(ids, 1)) | (row == 0)

    def before(flags: Array) -> Array:
        return jnp.pad(jnp.cumsum(flags, dtype=jnp.int32), (1, 0))

    opens = changes(strata)
    leads = opens | changes(in_y) | changes(clusters)
    start = lax.cummax(row * opens)
    end = lax.cummin(jnp.where(jnp.roll(opens, -1), row + 1, total), reverse=True)
    units, x_units = before(leads), before(leads & ~in_y)
    return Units(
        leads=leads,
        left=units[end] - units[:-1],
        quota=(x_units[end] - x_units[start]) * opens,
        bounds=None if grouping.strata is None else (start, end),
        source=row.at[order].set(lax.cummax(row * leads)),
        paired=grouping.paired,
    )


def _hash(counter: Array, first: Array, second: Array) -> Array:
    """A bijection under a 64-bit seed. On a CPU it is ten times cheaper than Threefry."""
    return scramble(scramble(counter ^ first) + second)
