"""Exact orthant counts in a few dimensions, well below N^2.

Cut each axis into G slabs of equal count. A grid gives the counts at the corner just above a
centre, and only rows in the centre's own d slabs lie between the two. Those are counted 32 at a
time, by a population count of mask & labels. A labelling costs d G^d + d 2^(d-1) N^2 / (32 G).
Weighted rows are summed one at a time, so their slabs are narrower.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jts.numerics.device import argsort
from jts.numerics.products import matmul
from jts.numerics.tiles import Count, map_tiles, present, sum_over_range, tile_rows
from jts.resampling.labellings import Labellings
from jts.statistics.orthant import grid
from jts.statistics.orthant.gaps import Gap, Gauge, counted_columns
from jts.statistics.orthant.grid import WORD, pack

FUSED_SUM = 32  # XLA unrolls a sum this short into the loop that makes its terms
PADDED_RUNS = 4
IN_BOUNDS: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
GRID_COST = 3  # of one pass over one voxel, in population counts


class Slabs(NamedTuple):
    """The rows of each axis in ascending order, with ties broken anyhow."""

    ranks: Array  # (d, N): a row is at or above a centre if its position reaches the centre's rank
    positions: Array  # (d, N)
    members: Array  # (runs, d, G, words, WORD) row numbers, padded with N
    member_positions: Array  # (runs, d, d, G, words, WORD): on the third axis; -1 for padding
    runs: Any  # how many of a slab's runs of words are in use, if the pool is padded

    @property
    def width(self) -> Any:
        """The rows in a slab."""
        return (1 if self.runs is None else self.runs) * self.members.shape[3] * WORD


def cost(rows: int, d: int, words: int, weighted: bool) -> float:
    """Population counts' worth of work for one labelling, with slabs `words` words wide."""
    side = math.ceil(rows / (WORD * words)) + 1
    return GRID_COST * (d + 1) * side**d + rows * 2 ** (d - 1) * (
        d * words * (WORD if weighted else 1) + 4
    )


def best_width(rows: int, d: int, weighted: bool = False) -> int:
    """Words in a slab: the cheapest choice whose grid stays within a multiple of N."""
    widths = {math.ceil(rows / (WORD * 1.1**step)) for step in range(180)}
    small = [w for w in widths if math.ceil(rows / (WORD * w)) ** d <= 16 * rows]
    return min(small, key=lambda words: (cost(rows, d, words, weighted), words))


def prepare(ranks: Array, count: Count, weighted: bool = False) -> Slabs:
    """Sorts (N, d) ranks into slabs. A padded pool keeps their number, and narrows them."""
    rows, d = ranks.shape
    words, most_runs, runs = best_width(rows, d, weighted), 1, None
    if not isinstance(count, int):
        most_runs = max(1, min(PADDED_RUNS, words // 4))  # a short run costs more than it saves
        # Its rows fill only some of the runs, so the runs may be longer than a full pool likes.
        words = round(words / max(1, most_runs - 0.75))
    n_slabs = math.ceil(rows / (most_runs * words * WORD))
    if most_runs > 1:
        runs = -(-count // (n_slabs * words * WORD))
    keys = jnp.where(present(rows, count), ranks.T, rows).astype(jnp.uint32)
    order, row = argsort(keys), jnp.arange(rows, dtype=jnp.int32)
    positions = jax.vmap(lambda line: row.at[line].set(row, unique_indices=True))(order)
    run, slab, place = np.ogrid[:most_runs, :n_slabs, : words * WORD]
    at = (run + slab * (1 if runs is None else runs)) * words * WORD + place
    members = order.at[:, at].get(mode="fill", fill_value=rows).swapaxes(0, 1)
    members = members.reshape(most_runs, d, n_slabs, words, WORD)
    located = jnp.pad(positions, ((0, 0), (0, 1)), constant_values=-1)[:, members]
    return Slabs(ranks.T, positions, members, jnp.moveaxis(located, 0, 2), runs)


def largest_gaps(
    slabs: Slabs, labellings: Labellings, centres: Array, count: Count
) -> tuple[Gap, Gap]:
    """The largest gap over the first `count` centres (row numbers) in x, and over those in y."""
    gauge, counted = Gauge.of(labellings), counted_columns(labellings)
    dominance = _counter(slabs, counted, labellings.count)

    def gaps_at(tile: Array) -> tuple[Gap, Array, Array]:
        called_x = grid.take_rows(labellings.labels, tile)
        return grid.largest_gap(dominance(tile), gauge), called_x, ~called_x

    size = _tile(slabs, counted, len(centres), count)
    return grid.largest_by_side(gaps_at, centres, count, size, gauge)


def orthant_sizes(slabs: Slabs, labels: Array, count: Count) -> Array:
    """The rows called x by one (N,) labelling in each orthant of each centre, as (N, 2^d)."""
    dominance = _counter(slabs, labels[:, None], count)
    return map_tiles(
        lambda tile: grid.to_orthants(jnp.stack(dominance(tile))[..., 0]).T,
        jnp.arange(len(labels), dtype=jnp.int32),
        _tile(slabs, labels[:, None], len(labels), count),
        count,
    )


def _tile(slabs: Slabs, labels: Array, centres: int, count: Count) -> int:
    (_, d, _, words, _), batch = slabs.members.shape, labels.shape[1]
    in_word = batch * (1 if labels.dtype == bool else WORD)
    return tile_rows(d * words * max(in_word, WORD * d) + 2**d * batch, centres, count)


def _counter(slabs: Slabs, labels: Array, count: Count) -> Callable[[Array], list[Array]]:
    """A function from a tile of centres to their dominance counts under these labellings."""
    _, d, n_slabs, _, _ = slabs.members.shape
    own_slabs = jnp.minimum(slabs.positions // slabs.width, n_slabs)
    table = grid.dominance_table(
        grid.voxel_counts(own_slabs, n_slabs + 1, labels, count), n_slabs + 1, d
    )

    def in_words(members: Array) -> Array:
        taken = grid.take_rows(labels, jnp.minimum(members, len(labels) - 1))
        return pack(taken, 4) if labels.dtype == bool else taken

    label_words = map_tiles(in_words, slabs.members, 1, slabs.runs)
    return lambda centres: _dominance(slabs, centres, table, label_words)


def _dominance(slabs: Slabs, centres: Array, table: Array, label_words: Array) -> list[Array]:
    """Moves from the corner to the centre one axis at a time, adding the rows that this uncovers.

    In the arrays below, the first axis is the one that moves.
    """
    _, d, n_slabs, words, _ = slabs.members.shape
    ranks = slabs.ranks[:, centres]
    own = lax.div(ranks, jnp.int32(slabs.width))
    moved = np.tri(d, dtype=bool)[:, :, None]
    lowest = jnp.where(moved, ranks, (own + 1) * slabs.width)
    subsets = grid.subsets(d)
    containing = [[subset for subset in subsets if subset[axis]] for axis in range(d)]
    ignored = np.where(containing, 0, 2**WORD - 1).astype(np.uint32)[..., None, None]

    def uncovered_in(run: Any) -> Any:
        axis = np.arange(d)[:, None]
        positions = slabs.member_positions.at[run, axis[..., None], axis, own[:, None]]
        above = pack(positions.get(**IN_BOUNDS) >= lowest[..., None, None], 4)
        masks = reduce(jnp.bitwise_and, [above[:, None, j] | ignored[:, :, j] for j in range(d)])
        own_labels = label_words.at[run, axis, own].get(**IN_BOUNDS)
        if own_labels.dtype != jnp.uint32:  # masses, with an axis for a word's rows
            flags = lax.collapse(grid.unpack(masks), 3).swapaxes(1, 2).astype(own_labels.dtype)
            return matmul(flags, lax.collapse(own_labels, 2, 4)).swapaxes(1, 2)
        bits = lax.population_count(masks[..., None] & own_labels[:, None])
        return sum(
            bits[..., start : start + FUSED_SUM, :].astype(jnp.int32).sum(axis=3, dtype=jnp.int32)
            for start in range(0, words, FUSED_SUM)
        )

    uncovered = uncovered_in(0) if slabs.runs is None else sum_over_range(uncovered_in, slabs.runs)
    return [
        at_corner + sum(uncovered[j, containing[j].index(subset)] for j in range(d) if subset[j])
        for subset, at_corner in zip(
            subsets, grid.corner_counts(table, own + 1, n_slabs + 1), strict=True
        )
    ]
