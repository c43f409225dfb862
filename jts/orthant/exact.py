"""Exact orthant counts, by slabs in a few dimensions and by occupied orthants in more."""

from collections.abc import Callable

import jax
from jax import Array

from jts.core.device import on_accelerator, tile_rows
from jts.core.statistic import Layout, Statistic
from jts.orthant import occupied, slabs
from jts.orthant.gaps import Gap

MAX_SLAB_COLUMNS = 4
MAX_ROWS = {1: 2**24, 2: 4_000_000, 3: 1_000_000}  # by columns
MAX_ROWS_OTHERWISE = 250_000
CPU_BATCH = 255  # with the pooled counts, a whole number of vectors

State = slabs.Slabs | Array


def check_size(statistic: Statistic, layout: Layout) -> None:
    most = MAX_ROWS.get(layout.columns, MAX_ROWS_OTHERWISE)
    layout.limit(statistic, "rows", most, "VDKS() or RDKS(), which are near-linear")


def max_batch(layout: Layout, budget: int) -> int:
    if layout.columns > MAX_SLAB_COLUMNS:
        return budget // (4 * layout.rows)
    fitting = budget // (64 * layout.rows)
    return fitting if on_accelerator() else min(CPU_BATCH, max(32, fitting // 32 * 32) - 1)


def prepare(ranks: Array) -> State:
    return slabs.prepare(ranks) if ranks.shape[1] <= MAX_SLAB_COLUMNS else ranks


def largest_gaps(state: State, labels: Array, centres: Array) -> tuple[Gap, Gap]:
    """The largest gap over those `centres` (row numbers) in x, and over those in y."""
    if isinstance(state, slabs.Slabs):
        return slabs.largest_gaps(state, labels, centres)
    return occupied.largest_gaps(state, labels, centres)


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
