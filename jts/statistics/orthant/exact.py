"""Exact orthant counts, by slabs in a few dimensions and by occupied orthants in more."""

from collections.abc import Callable

import jax
from jax import Array

from jts.numerics.device import on_accelerator
from jts.numerics.tiles import tile_rows
from jts.resampling.statistic import Layout, Statistic
from jts.statistics.orthant import occupied, slabs
from jts.statistics.orthant.gaps import Gap

MAX_SLAB_COLUMNS = 4
MAX_ROWS = {1: 2**24, 2: 4_000_000, 3: 1_000_000}  # by columns
MAX_ROWS_OTHERWISE = 250_000
# By the most rows: a grid should stay near the cache. With the pooled counts, whole vectors.
CPU_BATCHES = {2**12: 255, 2**17: 127, 2**19: 63, 2**24: 31}

State = slabs.Slabs | Array


def check_size(statistic: Statistic, layout: Layout) -> None:
    most = MAX_ROWS.get(layout.columns, MAX_ROWS_OTHERWISE)
    layout.limit(statistic, "rows", most, "VDKS() or RDKS(), which are near-linear")


def max_batch(layout: Layout, budget: int) -> int:
    if layout.columns > MAX_SLAB_COLUMNS:
        return budget // (4 * layout.rows)
    if on_accelerator():
        return budget // (160 * layout.rows)
    return next(batch for rows, batch in CPU_BATCHES.items() if layout.rows <= rows)


def prepare(ranks: Array) -> State:
    return slabs.prepare(ranks) if ranks.shape[1] <= MAX_SLAB_COLUMNS else ranks


def largest_gaps(state: State, labels: Array, centres: Array) -> tuple[Gap, Gap]:
    """The largest gap over those `centres` (row numbers) in x, and over those in y."""
    if isinstance(state, slabs.Slabs):
        return slabs.largest_gaps(state, labels, centres)
    if on_accelerator():
        return occupied.largest_gaps(state, labels, centres)
    # On a CPU a vmapped scatter is five times slower than its lanes one after another.
    return jax.custom_batching.sequential_vmap(occupied.largest_gaps)(state, labels, centres)


def size_counter(state: State, labels: Array) -> Callable[[Array], Array]:
    """A function from centres to the rows that (N,) `labels` picks in each of their orthants."""
    if isinstance(state, slabs.Slabs):
        return slabs.orthant_sizes(state, labels).__getitem__
    return jax.vmap(lambda centre: occupied.orthant_sizes(state, labels, centre))


def centre_tile(rows: int, d: int) -> int:
    """How many centres to give a `size_counter` at once."""
    return tile_rows(
        2**d if d <= MAX_SLAB_COLUMNS else rows + 2 ** min(d, occupied.MAX_DENSE), rows
    )
