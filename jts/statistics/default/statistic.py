"""The default statistic."""

import math
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array

from jts.numerics.device import cache_sized
from jts.numerics.frozen import static
from jts.numerics.tiles import PRODUCT_ROWS
from jts.resampling.fusion import TIE, Fused
from jts.resampling.statistic import Layout, Statistic
from jts.statistics.default import parts
from jts.statistics.default.features import feature_gaps
from jts.statistics.default.geometry import NARROW
from jts.statistics.default.weights import LOG_WEIGHTS

MAX_VALUES = 2**28


class Omnibus(Fused):
    """The default test, for when you do not know how the samples differ.

    It fuses seventeen parts: for shifts, spread, tails and shape, for dependence and texture, and
    for ties, clumps, modes and other local changes. The pooled rows decide how much each counts.
    It ignores units and offsets, takes continuous, discrete and image data, and is linear in N.

    `result.statistic` is the log of the parts' weighted mean 1 / p. It measures evidence, not
    distance: report `jts.ddks` or `jts.Energy()` for that. `result.evidence` has each part's p.

    >>> import jax, jts
    >>> x, y = jax.random.normal(jax.random.key(1), (2, 100, 4))
    >>> result = jts.permutation_test(jax.random.key(0), x, 2 * y)
    >>> bool(result.at_floor), bool(result.evidence["spread"] == result.pvalue)
    (True, True)
    """

    @property
    def name(self) -> str:
        return "Omnibus"

    @property
    def random(self) -> bool:
        return True

    def bind(self, layout: Layout) -> Statistic:
        layout.limit(self, "rows", MAX_VALUES // layout.columns, "a subsample, or fewer columns")
        return _Sized(layout.row_shape)


class _Sized(Omnibus):
    """Knows the shape of a row, which ranks do not keep."""

    row_shape: tuple[int, ...] = static()

    @property
    def reads(self) -> Any:
        """Wide data needs no copy of its values."""
        return ("ranks", "centred" if math.prod(self.row_shape) <= NARROW else None)

    def max_batch(self, layout: Layout, budget: int) -> int:
        # Each batch builds the features anew, so it may take as much again as a tile of them.
        budget += 32 * layout.columns * min(layout.rows, PRODUCT_ROWS)
        fitting = budget // (3 * layout.rows + 64 * layout.columns + 2**15)
        return max(32, cache_sized(fitting, 2048))

    def prepare(self, key: Array, pooled: tuple[Array, Array | None]) -> parts.Pooled:
        return parts.prepare(key, *pooled, self.row_shape)

    def evaluate(self, state: parts.Pooled, labels: Array) -> Array:
        gaps = feature_gaps(partial(parts.features, state), state.rows, labels)
        scores = parts.scores(state, gaps, len(labels))
        return jnp.stack([scores[name] for name in self.part_names], axis=1)

    @property
    def part_names(self) -> tuple[str, ...]:
        return tuple(LOG_WEIGHTS)

    def part_weights(self, state: parts.Pooled) -> Array:
        return state.weights

    def part_scores(self, state: parts.Pooled, values: Array) -> tuple[Array, Array]:
        # The parts are sums of squared z-scores, so their rounding is on the scale of 1 at least.
        return values.T, TIE * jnp.maximum(jnp.abs(values.T), 1)
