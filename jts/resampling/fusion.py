"""Puts the parts of a fused statistic on one scale, and combines them.

A part's surprise is -log of its own permutation p-value. Ranks alone stop at log(labellings), and
every part has some labelling at that rank; so the top of each part is replaced by an exponential
tail, fitted to all labellings. The fused score is the log of a weighted mean of 1 / p. Every step
treats all labellings alike, so counting the fused scores gives an exactly valid p-value.
"""

import math
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array, lax

from jts.numerics.ranks import sort_lines
from jts.numerics.ties import at_least_first
from jts.resampling.result import share
from jts.resampling.statistic import Statistic

TAIL = 0.15  # of the labellings
CENSORED = 2  # the largest scores count as the next one, so that they cannot widen their own scale
TIE = 1e-4  # in log p


class Fused(Statistic):
    """A statistic made of named, weighted parts."""

    def part_weights(self, state: Any) -> Array:
        raise NotImplementedError

    def part_scores(self, state: Any, values: Any) -> tuple[Array, Array]:
        """The parts' scores and their rounding errors, both (parts, labellings)."""
        raise NotImplementedError

    def finish(self, state: Any, values: Any) -> Array:
        scores, errors = self.part_scores(state, values)
        weights = self.part_weights(state).astype(scores.dtype)[:, None]
        fused = jax.nn.logsumexp(
            surprise(scores, errors) + jnp.log(weights / weights.sum()), axis=0
        )
        return jnp.where(jnp.isnan(scores).any(axis=0), jnp.nan, fused)

    def tolerance(self, state: Any, scores: Array) -> Array:
        return TIE * jnp.clip(jnp.abs(scores), 1, 1e30)

    def part_pvalues(self, state: Any, values: Any) -> Array:
        scores, errors = self.part_scores(state, values)
        pvalues = share(at_least_first(scores, errors).sum(axis=1), scores.shape[1])
        return jnp.where(jnp.isnan(scores[:, 0]), jnp.nan, pvalues)

    def __call__(self, x: Any, y: Any, *, key: Array | None = None) -> NoReturn:
        raise TypeError(
            f"{self.name} has no value outside a test: its score is relative to the permutations. "
            "Pass it to permutation_test, or use jts.ddks or jts.Energy() for a distance."
        )


def surprise(scores: Array, errors: Array) -> Array:
    """-log p for (parts, labellings) scores, where scores within their errors are ties."""
    total, huge = scores.shape[1], math.sqrt(jnp.finfo(scores.dtype).max)
    scores = jnp.clip(jnp.where(jnp.isnan(scores), huge, scores), -huge, huge)
    order, _ = sort_lines(scores)
    ascending, slack = (jnp.take_along_axis(a, order, axis=1) for a in (scores, errors))
    opens_run = ascending - slack > jnp.roll(ascending, 1, axis=1)
    below = lax.cummax(jnp.arange(total) * opens_run, axis=1)
    ascending = jnp.take_along_axis(ascending, below, axis=1)
    by_rank = -jnp.log1p(-below / total).astype(scores.dtype)

    tail = int(TAIL * total)
    if tail <= 2 * CENSORED:
        tail = total // 2
    censored = min(CENSORED, tail // 2)
    excess = jnp.maximum(ascending - ascending[:, -tail - 1, None], 0)
    scale = jnp.minimum(excess, excess[:, -censored - 1, None]).sum(axis=1, keepdims=True)
    # With no spread to go by (nearly all labellings tie), the ranks are all there is to know.
    fitted = -math.log((tail + 1) / total) + excess * (tail - censored) / jnp.where(
        scale > 0, scale, 1
    )
    extended = jnp.where((excess > 0) & (scale > 0), jnp.minimum(fitted, huge), by_rank)
    return jnp.put_along_axis(extended, order, extended, axis=1, inplace=False)
