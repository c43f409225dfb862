"""Counts along one-dimensional projections of the rows, which are sorted once for all labellings.

The labels are packed 32 to a word, so the running count of x is a short sum over words plus one
population count. A labelling costs N a line.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jts.numerics.device import cache_sized, running_sum
from jts.numerics.ranks import sort_lines
from jts.numerics.tiles import in_tiles, map_tiles, tile_rows
from jts.resampling.statistic import Layout
from jts.statistics.orthant.gaps import Counting, Fraction, Gap, Sizes
from jts.statistics.orthant.grid import WORD, pack, take_rows


class Lines(NamedTuple):
    """Each is (lines, words, WORD), in ascending order along the line."""

    rows: Array
    weights: Array  # of the gap just below that row: zero between ties, and in the padding


def in_words(lines: Array) -> Array:
    return jax.vmap(lambda line: in_tiles(line, WORD, fill=0))(lines)


class Counts(NamedTuple):
    """The rows below each row of a line, as those before its word plus those within it."""

    x_before: Array  # (words, 1, batch)
    x_within: Array  # (words, WORD, batch)
    pool_before: Array
    pool_within: Array


def map_lines(summarise: Callable[[Counts, Array], Any], lines: Lines, labels: Array) -> Any:
    """Calls summarise(counts, weights) for each line."""
    pool_before = WORD * jnp.arange(lines.rows.shape[1], dtype=jnp.int32)[:, None, None]
    pool_within = jnp.arange(WORD, dtype=jnp.int32)[:, None]
    earlier = (jnp.uint32(1) << pool_within.astype(jnp.uint32)) - 1

    def along(line: Lines) -> Any:
        words = pack(take_rows(labels, line.rows), 1)[:, None]
        in_word, within = (
            lax.population_count(w).astype(jnp.int32) for w in (words, words & earlier)
        )
        counts = Counts(running_sum(in_word) - in_word, within, pool_before, pool_within)
        return summarise(counts, line.weights[..., None])

    size = tile_rows(labels.size, len(lines.rows))
    return lax.map(along, lines) if size == 1 else map_tiles(jax.vmap(along), lines, size)


def line_batch(layout: Layout, budget: int) -> int:
    return max(32, cache_sized(budget // (8 * layout.rows) // 32 * 32, 256))


class LargestKS(Counting):
    """The largest one-dimensional KS statistic over the lines that `project` makes."""

    def project(self, pooled: Array) -> Array:
        """The rows' (lines, N) coordinates."""
        raise NotImplementedError

    def max_batch(self, layout: Layout, budget: int) -> int:
        return line_batch(layout, budget)

    def prepare(self, key: Array, pooled: Array) -> Lines:
        return Lines(*map(in_words, sort_lines(self.project(pooled.reshape(len(pooled), -1)))))

    def by_line(self, state: Lines, labels: Array) -> Fraction:
        """The KS statistics, (lines, batch)."""
        sizes = Sizes.of(labels)

        def largest(counts: Counts, starts_run: Array) -> Gap:
            # Within a word the signed gap moves by less than 2^29, so only its ends need be wide.
            moves = counts.x_within * sizes.total - counts.pool_within * sizes.n
            highest = jnp.where(starts_run, moves, -(2**29)).max(axis=1, keepdims=True)
            lowest = jnp.where(starts_run, moves, 2**29).min(axis=1, keepdims=True)
            up, down = (
                sizes.gap(counts.x_before, counts.pool_before, m) for m in (highest, lowest)
            )
            return up.maximum(down).only(starts_run.any(axis=1, keepdims=True)).max((0, 1))

        return sizes.fraction(map_lines(largest, state, labels))

    def evaluate(self, state: Lines, labels: Array) -> Fraction:
        return Sizes.of(labels).fraction(self.by_line(state, labels).numerator.max())
