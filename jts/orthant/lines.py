"""Counts along one-dimensional projections of the rows, which are sorted once for all labellings.

The labels are packed 32 to a word, so the running count of x is a short sum over words plus one
population count. A labelling costs N a line.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jts.core.device import in_tiles, map_tiles, on_accelerator, running_sum, tile_rows
from jts.core.ranks import sort_lines
from jts.core.statistic import Layout
from jts.orthant.gaps import Counting, Fraction, Gap, Sizes
from jts.orthant.grid import WORD, pack, take_rows


class Lines(NamedTuple):
    """Each is (lines, words, WORD), in ascending order along the line."""

    rows: Array
    weights: Array  # of the gap just below that row: zero between ties, and in the padding


def in_words(lines: Array) -> Array:
    return jax.vmap(lambda line: in_tiles(line, WORD, fill=0))(lines)


def map_lines(summarise: Callable[[Array, Array, Array], Any], lines: Lines, labels: Array) -> Any:
    """Calls summarise(in_x, in_pool, weights) on the (words, WORD, batch) counts below each row."""
    place = jnp.arange(lines.rows[0].size, dtype=jnp.int32).reshape(-1, WORD, 1)
    earlier = (jnp.uint32(1) << jnp.arange(WORD, dtype=jnp.uint32)[:, None]) - 1

    def along(line: Lines) -> Any:
        words = pack(take_rows(labels, line.rows), 1)
        counts = lax.population_count(words).astype(jnp.int32)
        before = running_sum(counts) - counts
        in_x = before[:, None] + lax.population_count(words[:, None] & earlier).astype(jnp.int32)
        return summarise(in_x, place, line.weights[..., None])

    size = tile_rows(labels.size, len(lines.rows))
    return lax.map(along, lines) if size == 1 else map_tiles(jax.vmap(along), lines, size)


def line_batch(layout: Layout, budget: int) -> int:
    fitting = budget // (8 * layout.rows)
    return fitting if on_accelerator() else max(32, min(256, fitting // 32 * 32))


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

        def largest(in_x: Array, in_pool: Array, starts_run: Array) -> Gap:
            return sizes.gap(in_x, in_pool).only(starts_run).max(1).max()

        return sizes.fraction(map_lines(largest, state, labels))

    def evaluate(self, state: Lines, labels: Array) -> Fraction:
        return Sizes.of(labels).fraction(self.by_line(state, labels).numerator.max())
