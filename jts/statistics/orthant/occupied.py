"""Exact orthant counts in any dimension, over occupied orthants only.

Around each centre, rows are hashed by their orthant's code. An orthant of s rows has a gap of at
most s / min(n, m), so a bucket too light to beat the best gap so far is dropped unseen; at high d
nearly all are. The heavy buckets are counted a few dozen at a time. A row whose code differs from
its bucket's first waits for the next round, so hashing never changes a count.

The cost is N^2 d / 32 for a batch, and at most N^2 additions a labelling.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jts.numerics.device import running_sum
from jts.numerics.keys import scramble
from jts.numerics.products import add_by_place, as_addends, count_few_places
from jts.numerics.tiles import Count, even_split, fold_tiles, in_tiles, loop_lanes
from jts.resampling.labellings import Labellings
from jts.statistics.orthant.gaps import Gap, Gauge, counted_columns
from jts.statistics.orthant.grid import WORD, pack, take_rows

MAX_DENSE = 12  # columns up to which a table of all 2^d orthants is cheap
SLOTS = 48  # orthants counted in one round


def _in_words(ranks: Array) -> Array:
    """(N, d) ranks as (words, bits, N). Padding is a constant column, which splits no orthant."""
    return in_tiles(ranks.T, even_split(ranks.shape[1], WORD), fill=0)


def _orthant_codes(lines: Array, centre: Array) -> Array:
    """The orthant of each row around the row numbered `centre`, as (words, N) uint32."""
    return pack(lines >= lax.dynamic_index_in_dim(lines, centre, axis=2), 1)


def orthant_sizes(ranks: Array, labels: Array, centre: Array) -> Array:
    """The rows called x by one (N,) labelling in each orthant of a centre, padded with zeros.

    Up to MAX_DENSE columns the orthants stand in the order of `grid.subsets`; then in any order.
    """
    rows, d = ranks.shape
    codes = _orthant_codes(_in_words(ranks[:, ::-1]), centre)
    if d <= MAX_DENSE:
        return add_by_place(labels.astype(jnp.int32), codes[0].astype(jnp.int32), 2**d)

    def count_round(state: Any) -> Any:
        pending, sizes, salt = state
        slots, waiting = _assign_slots(codes, d, pending, jnp.int32(0), salt, rows)
        used = jnp.count_nonzero(sizes)
        return waiting, sizes + add_by_place(jnp.ones_like(slots), used + slots, rows), salt + 1

    start = (labels, jnp.zeros(rows, jnp.int32), jnp.uint32(0))
    return lax.while_loop(lambda state: state[0].any(), count_round, start)[1]


def largest_gaps(
    ranks: Array, labellings: Labellings, centres: Array, count: Count
) -> tuple[Gap, Gap]:
    """The largest gap over the first `count` centres (row numbers) in x, and over those in y."""
    gauge, lines, labels = Gauge.of(labellings), _in_words(ranks), labellings.labels
    rows, d = ranks.shape
    # The most that one row can add to a numerator.
    larger = gauge.total if gauge.stratified else jnp.maximum(gauge.n, gauge.total - gauge.n)
    addends = as_addends(counted_columns(labellings))
    heft = jnp.abs(addends).max(axis=1) if gauge.weighted else None

    def rows_outweighed(gap: Gap) -> Array:
        if gauge.weighted:  # then buckets are weighed by their rows' heft
            return gap.low * (1 - 1e-4)
        if gap.high is None and not gauge.stratified:
            return lax.div(gap.low, larger)
        return (gap.to_float() / larger * (1 - 1e-6)).astype(jnp.int32)  # never rounded up

    def around(centre: Array, best: tuple[Gap, Gap]) -> Gap:
        codes = _orthant_codes(lines, centre)
        over_x, over_y = map(rows_outweighed, best)
        too_light = jnp.where(take_rows(labels, centre), over_x, over_y).min()

        def count_round(state: Any) -> Any:
            pending, gap, salt = state
            slots, pending = _assign_slots(codes, d, pending, too_light, salt, SLOTS, heft)
            found = gauge.gap(*gauge.split(count_few_places(addends, slots, min(SLOTS, 2**d))))
            return pending, gap.maximum(found.max()), salt + 1

        start = (labellings.present, gauge.zeros(), jnp.uint32(0))
        return lax.while_loop(lambda state: state[0].any(), count_round, start)[1]

    def step(best: tuple[Gap, Gap], tile: Array) -> tuple[Gap, Gap]:
        in_x = take_rows(labels, tile)
        if len(tile) > 1:
            gap = jax.vmap(around, (0, None))(tile, best)
        else:
            gap = around(tile[0], best).at(None)
        return best[0].maximum(gap.only(in_x).max()), best[1].maximum(gap.only(~in_x).max())

    size = loop_lanes(max(SLOTS * labels.shape[1], max(SLOTS, d) * rows // 4), len(centres))
    return fold_tiles(step, (gauge.zeros(), gauge.zeros()), centres, size, count, fill=None)


def _assign_slots(
    codes: Array,
    d: int,
    pending: Array,
    too_light: Array,
    salt: Array,
    count: int,
    heft: Array | None = None,
) -> tuple[Array, Array]:
    """Gives whole orthants a slot each (`count` for none), and says which rows still wait."""
    rows = len(pending)
    if 2**d <= count:
        return jnp.where(pending, codes[0].astype(jnp.int32), count), jnp.zeros_like(pending)
    bits = min(d, math.ceil(math.log2(rows)))
    buckets = (codes[0] if bits == d else _hash(codes, salt) >> (32 - bits)).astype(jnp.int32)
    weighed = pending.astype(jnp.int32) if heft is None else jnp.where(pending, heft, 0)
    heavy = add_by_place(weighed, buckets, 2**bits) > too_light
    numbers = jnp.where(heavy, running_sum(heavy.astype(jnp.int32)) - 1, -1)
    slots = jnp.where(pending, take_rows(numbers, buckets), -1)
    pending = slots >= 0
    taken = pending & (slots < count)
    if bits < d:
        row = jnp.arange(rows, dtype=jnp.int32)
        first = jnp.full(count, rows - 1, jnp.int32).at[jnp.where(taken, slots, count)].min(row)
        taken &= (codes == codes[:, first][:, jnp.where(taken, slots, 0)]).all(axis=0)
    return jnp.where(taken, slots, count), pending & ~taken


def _hash(codes: Array, salt: Array) -> Array:
    word = lax.broadcasted_iota(jnp.uint32, (len(codes), 1), 0)
    return scramble(codes + scramble(word + salt * np.uint32(len(codes)))).sum(0, dtype=jnp.uint32)
