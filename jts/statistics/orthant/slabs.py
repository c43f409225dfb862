"""Exact orthant counts in a few dimensions, well below N^2.

Cut each axis into G slabs of equal count. A grid gives the counts at the corner just above a
centre, and only rows in the centre's own d slabs lie between the two. Those are counted 32 at a
time, by a population count of mask & labels. A labelling costs d G^d + d 2^(d-1) N^2 / (32 G).
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jts.numerics.device import argsort
from jts.numerics.tiles import Count, in_tiles, map_tiles, present, tile_rows
from jts.resampling.labellings import Labellings
from jts.statistics.orthant import grid
from jts.statistics.orthant.gaps import Gap, Gauge, counted_columns
from jts.statistics.orthant.grid import WORD, pack

FUSED_SUM = 32  # XLA unrolls a sum this short into the loop that makes its terms
GRID_COST = 3  # of one pass over one voxel, in population counts


class Slabs(NamedTuple):
    """The rows of each axis in ascending order, with ties broken anyhow."""

    ranks: Array  # (d, N): a row is at or above a centre if its position reaches the centre's rank
    positions: Array  # (d, N)
    members: Array  # (d, G, words, WORD) row numbers, padded with N
    member_positions: Array  # (d, d, G, words, WORD): on the second axis; -1 for padding


def cost(rows: int, d: int, words: int) -> float:
    """Population counts' worth of work for one labelling, with slabs `words` words wide."""
    side = math.ceil(rows / (WORD * words)) + 1
    return GRID_COST * (d + 1) * side**d + rows * 2 ** (d - 1) * (d * words + 4)


def best_width(rows: int, d: int) -> int:
    """Words in a slab: the cheapest choice whose grid stays within a multiple of N."""
    widths = {math.ceil(rows / (WORD * 1.1**step)) for step in range(180)}
    small = [w for w in widths if math.ceil(rows / (WORD * w)) ** d <= 16 * rows]
    return min(small, key=lambda words: (cost(rows, d, words), words))


def prepare(ranks: Array, count: Count) -> Slabs:
    """Sorts (N, d) ranks into slabs."""
    rows, d = ranks.shape
    width = WORD * best_width(rows, d)
    order = argsort(jnp.where(present(rows, count), ranks.T, rows).astype(jnp.uint32))
    row = jnp.arange(rows, dtype=jnp.int32)
    positions = jax.vmap(lambda line: row.at[line].set(row, unique_indices=True))(order)
    members = jax.vmap(lambda line: in_tiles(line, width, fill=rows))(order)
    members = members.reshape(d, -1, width // WORD, WORD)
    located = jnp.pad(positions, ((0, 0), (0, 1)), constant_values=-1)[:, members].swapaxes(0, 1)
    return Slabs(ranks.T, positions, members, located)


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
    (d, _, words, _), batch = slabs.members.shape, labels.shape[1]
    return tile_rows(d * words * max(batch, WORD * d) + 2**d * batch, centres, count)


def _counter(slabs: Slabs, labels: Array, count: Count) -> Callable[[Array], list[Array]]:
    """A function from a tile of centres to their dominance counts under these labellings."""
    d, n_slabs, words, _ = slabs.members.shape
    voxels = grid.voxel_counts(slabs.positions // (words * WORD), n_slabs + 1, labels, count)
    table = grid.dominance_table(voxels, n_slabs + 1, d)
    label_words = pack(grid.take_rows(labels, jnp.minimum(slabs.members, len(labels) - 1)), 3)
    return lambda centres: _dominance(slabs, centres, table, label_words)


def _dominance(slabs: Slabs, centres: Array, table: Array, label_words: Array) -> list[Array]:
    """Moves from the corner to the centre one axis at a time, adding the rows that this uncovers.

    In the arrays below, the first axis is the one that moves.
    """
    d, n_slabs, words, _ = slabs.members.shape
    ranks = slabs.ranks[:, centres]
    own = lax.div(ranks, jnp.int32(words * WORD))
    moved = np.tri(d, dtype=bool)[:, :, None]
    lowest = jnp.where(moved, ranks, (own + 1) * words * WORD)
    take_own = jax.vmap(partial(jnp.take, axis=1, mode="clip"))
    above = pack(take_own(slabs.member_positions, own) >= lowest[..., None, None], 4)

    subsets = grid.subsets(d)
    containing = [[subset for subset in subsets if subset[axis]] for axis in range(d)]
    ignored = np.where(containing, 0, 2**WORD - 1).astype(np.uint32)[..., None, None]
    masks = reduce(jnp.bitwise_and, [above[:, None, j] | ignored[:, :, j] for j in range(d)])
    own_labels = jax.vmap(grid.take_rows)(label_words, own)
    bits = lax.population_count(masks[..., None] & own_labels[:, None])
    uncovered: Any = sum(
        bits[..., start : start + FUSED_SUM, :].astype(jnp.int32).sum(axis=3, dtype=jnp.int32)
        for start in range(0, words, FUSED_SUM)
    )

    return [
        at_corner + sum(uncovered[j, containing[j].index(subset)] for j in range(d) if subset[j])
        for subset, at_corner in zip(
            subsets, grid.corner_counts(table, own + 1, n_slabs + 1), strict=True
        )
    ]
