"""Exact orthant counts, by slabs in a few dimensions and by occupied orthants in more."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jts.numerics.device import scattering
from jts.numerics.tiles import Count, tile_rows
from jts.resampling.labellings import Labellings
from jts.resampling.statistic import Layout, Statistic
from jts.statistics.orthant import occupied, slabs
from jts.statistics.orthant.gaps import Gap

MAX_SLAB_COLUMNS = 4
MAX_ROWS = {1: 2**24, 2: 4_000_000, 3: 1_000_000}  # by columns
MAX_ROWS_OTHERWISE = 250_000

State = slabs.Slabs | Array


def check_size(statistic: Statistic, layout: Layout) -> None:
    most = MAX_ROWS.get(layout.columns, MAX_ROWS_OTHERWISE)
    layout.limit(statistic, "rows", most, "VDKS() or RDKS(), which are near-linear")


def prepare(ranks: Array, count: Count, weighted: bool = False) -> State:
    return slabs.prepare(ranks, count, weighted) if ranks.shape[1] <= MAX_SLAB_COLUMNS else ranks


def largest_gaps(
    state: State, labellings: Labellings, centres: Array, count: Count
) -> tuple[Gap, Gap]:
    """The largest gap over the first `count` centres (row numbers) in x, and over those in y."""
    if labellings.weights is not None:  # a row of weight 0 is no centre
        reach = labellings.weights.reach
        centres = jnp.where(reach[centres] > 0, centres, reach.argmax().astype(centres.dtype))
    if isinstance(state, slabs.Slabs):
        return slabs.largest_gaps(state, labellings, centres, count)
    return scattering(occupied.largest_gaps)(state, labellings, centres, count)


def size_counter(state: State, labels: Array, count: Count) -> Callable[[Array], Array]:
    """A function from centres to the rows that (N,) `labels` picks in each of their orthants."""
    if isinstance(state, slabs.Slabs):
        return slabs.orthant_sizes(state, labels, count).__getitem__
    return jax.vmap(lambda centre: occupied.orthant_sizes(state, labels, centre))


def centre_tile(rows: int, d: int, count: Count) -> int:
    """How many centres to give a `size_counter` at once."""
    each = 2**d if d <= MAX_SLAB_COLUMNS else rows + 2 ** min(d, occupied.MAX_DENSE)
    return tile_rows(each, rows, count)
