"""Orthant counts at the corners of a grid, from suffix sums over its voxels.

An orthant count is a signed sum of dominance counts: the rows at or above the centre on each axis
of a subset. A subset is a tuple of d flags, and lists of counts follow `subsets(d)`.
"""

import itertools
from collections.abc import Callable
from functools import reduce

import jax.numpy as jnp
from jax import Array, lax

from jts.numerics.device import running_sum
from jts.numerics.products import add_by_place, count_type
from jts.numerics.tiles import Count, fold_tiles
from jts.statistics.orthant.gaps import Gap, Gauge

WORD = 32  # bits
MAX_UNROLLED = 4  # columns


def subsets(d: int) -> list[tuple[bool, ...]]:
    return list(itertools.product((False, True), repeat=d))


def flat_index(slabs: Array, side: int) -> Array:
    """The place of (d, ...) slab numbers in a flattened grid with `side` slabs an axis."""
    return sum((slab * side**j for j, slab in enumerate(slabs[::-1])), jnp.int32(0))


def voxel_counts(slabs: Array, side: int, labels: Array, count: Count) -> Array:
    """The rows called x in each voxel, (side^d, batch), from each row's (d, N) slab numbers.

    Given masses in place of labels, it sums those.
    """
    counts = labels.astype(count_type(len(labels))) if labels.dtype == bool else labels
    return add_by_place(counts, flat_index(slabs, side), side ** len(slabs), count)


def dominance_table(voxels: Array, side: int, d: int) -> Array:
    """For each voxel's lower corner, the rows at or above it on every axis."""
    batch = voxels.shape[1]

    def accumulate(table: Array, _: None) -> tuple[Array, None]:
        # Sums the first axis and moves it last, so that one compiled loop serves every axis.
        summed = running_sum(table.reshape(side, -1, batch), reverse=True)
        return summed.swapaxes(0, 1).reshape(table.shape), None

    return lax.scan(accumulate, voxels, length=d)[0]


def corner_counts(table: Array, corners: Array, side: int) -> Array:
    """The dominance counts, (2^d, centres, batch), at corners given as (d, centres)."""
    flags = jnp.array(subsets(len(corners)), jnp.int32)
    places = flat_index(flags.T[:, :, None] * corners[:, None], side)
    counts = take_rows(table, places)
    return counts.astype(jnp.int32) if counts.dtype == jnp.uint16 else counts


def largest_gap(dominance: Array | list[Array], gauge: Gauge) -> Gap:
    """Each centre's largest gap, from dominance counts of the `counted_columns`."""
    if len(dominance) > 2**MAX_UNROLLED:
        return gauge.gap(*gauge.split(to_orthants(jnp.asarray(dominance)))).max()
    in_x, reference = map(list, zip(*map(gauge.split, dominance), strict=True))
    return reduce(Gap.maximum, map(gauge.gap, *map(_unrolled_orthants, (in_x, reference))))


def pack(flags: Array, axis: int) -> Array:
    """Packs an axis of up to 32 flags into one word."""
    bits = lax.broadcasted_iota(jnp.uint32, flags.shape, axis)
    return (flags.astype(jnp.uint32) << bits).sum(axis, dtype=jnp.uint32)


def unpack(words: Array) -> Array:
    """The flags in each word, on a new last axis."""
    bits = lax.broadcasted_iota(jnp.uint32, (*words.shape, WORD), words.ndim)
    return words[..., None] >> bits & 1 > 0


def take_rows(table: Array, places: Array) -> Array:
    return table.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


def to_orthants(dominance: Array) -> Array:
    """Inclusion and exclusion down the first axis: on each axis, below = anywhere - above."""

    def split_axis(counts: Array, _: None) -> tuple[Array, None]:
        anywhere, above = counts.reshape(2, len(counts) // 2, *counts.shape[1:])
        return jnp.stack([anywhere - above, above], axis=1).reshape(counts.shape), None

    return lax.scan(split_axis, dominance, length=len(dominance).bit_length() - 1)[0]


def _unrolled_orthants(dominance: list[Array]) -> list[Array]:
    """`to_orthants` as plain sums, which XLA fuses with the gaps into one pass."""
    if len(dominance) == 1:
        return dominance
    half = len(dominance) // 2
    anywhere, above = _unrolled_orthants(dominance[:half]), _unrolled_orthants(dominance[half:])
    return [a - b for a, b in zip(anywhere, above, strict=True)] + above


def largest_by_side(
    gaps_at: Callable[[Array], tuple[Gap, Array, Array]],
    centres: Array,
    count: Count,
    size: int,
    gauge: Gauge,
) -> tuple[Gap, Gap]:
    """The largest gap over the first `count` centres that are in x, and over those in y.

    `gaps_at` gives each centre's gap and whether it counts for x and for y, all (size, batch).
    Any centres past `count` must repeat earlier ones.
    """

    def step(best: tuple[Gap, Gap], tile: Array) -> tuple[Gap, Gap]:
        gap, in_x, in_y = gaps_at(tile)
        return best[0].maximum(gap.only(in_x).max()), best[1].maximum(gap.only(in_y).max())

    return fold_tiles(step, (gauge.zeros(), gauge.zeros()), centres, size, count, fill=None)
