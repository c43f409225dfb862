"""Puts the parts of a fused statistic on one scale, and combines them.

A part's surprise is -log of its own permutation p-value. Ranks alone stop at log(labellings), and
every part has some labelling at that rank; so the top of each part is replaced by an exponential
tail, fitted to all labellings. The fused score is the log of a weighted mean of 1 / p. Every step
treats all labellings alike, so counting the fused scores gives an exactly valid p-value.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
from jax import Array

from jts.numerics.ranks import sort_lines
from jts.numerics.tiles import Count, present
from jts.resampling.statistic import MassStatistic, Statistic

TAIL_PERCENT = 15  # of the labellings
CENSORED = 2  # the largest scores count as the next one, so that they cannot widen their own scale
FUSED_TIE = 1e-4  # in log p

Finisher = Callable[[Statistic, Any, Any], tuple[Array, Array]]
"""From a statistic, its state and its values to its scores and their rounding errors."""


class Parts(NamedTuple):
    names: tuple[str, ...]
    weights: Array
    scores: Array  # (parts, labellings)
    errors: Array


class Fused(MassStatistic):
    """A statistic made of named, weighted parts, which the engine fuses."""

    def parts_of(self, state: Any, values: Any, finish: Finisher) -> Parts:
        raise NotImplementedError

    def tolerance(self, state: Any, scores: Array) -> Array:
        return FUSED_TIE * jnp.clip(jnp.abs(scores), 1, 1e30)

    def __call__(self, x: Any, y: Any, *, key: Array | None = None) -> NoReturn:
        raise TypeError(
            f"{self.name} has no value outside a test: its score is relative to the permutations. "
            "Pass it to permutation_test, or use jts.ddks or jts.Energy() for a distance."
        )


def fuse(parts: Parts, used: Count) -> Array:
    """One score for each labelling."""
    weights = parts.weights.astype(parts.scores.dtype)[:, None]
    surprises = surprise(parts.scores, parts.errors, used)
    fused = jax.nn.logsumexp(surprises + jnp.log(weights / weights.sum()), axis=0)
    return jnp.where(jnp.isnan(parts.scores).any(axis=0), jnp.nan, fused)


def surprise(scores: Array, errors: Array, used: Count) -> Array:
    """-log p for (parts, labellings) scores. Each ties with those within its own error."""
    slots, huge = scores.shape[1], jnp.finfo(scores.dtype).max
    scores = jnp.clip(jnp.where(jnp.isnan(scores), huge, scores), -huge, huge)
    scores = jnp.where(present(slots, used), scores, -jnp.inf)
    ascending = jnp.take_along_axis(scores, sort_lines(scores)[0], axis=1)
    below = jnp.maximum(jax.vmap(jnp.searchsorted)(ascending, scores - errors), slots - used)
    by_rank = -jnp.log((slots - below) / used).astype(scores.dtype)

    tail = used // 100 * TAIL_PERCENT + used % 100 * TAIL_PERCENT // 100
    tail = jnp.where(tail <= 2 * CENSORED, used // 2, tail)
    censored = jnp.minimum(CENSORED, tail // 2)
    # Each score stands for the lowest that it ties with, so that ties come out exactly equal.
    excess = (
        jnp.take_along_axis(ascending, below, axis=1) / 2 - ascending[:, slots - tail - 1, None] / 2
    )
    excess = jnp.where(present(slots, used), jnp.maximum(excess, 0), 0)
    cap = ascending[:, slots - censored - 1, None] / 2 - ascending[:, slots - tail - 1, None] / 2
    scale = jnp.minimum(excess, cap).sum(axis=1, keepdims=True)
    # With no spread to go by (nearly all labellings tie), the ranks are all there is to know.
    fitted = excess / jnp.where(scale > 0, scale, 1) * (tail - censored) - jnp.log(
        (tail + 1) / used
    )
    return jnp.where((excess > 0) & (scale > 0), jnp.minimum(fitted, math.sqrt(huge)), by_rank)
