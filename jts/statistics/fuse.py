"""Fusion of a user's own choice of statistics."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jts.numerics.device import default_float
from jts.numerics.frozen import check_between
from jts.resampling.function import StatisticLike, as_statistic
from jts.resampling.fusion import Fused
from jts.resampling.statistic import Layout, Statistic, Trained


class Fuse(Fused):
    """One exactly valid p-value from several statistics, evaluated on the same labellings.

    The score is the log of the weighted mean of the parts' 1 / p, so one decisive part is enough.
    `result.evidence` has each part's own p-value. It costs the sum of its parts.

    >>> import jax, jts
    >>> x = jax.random.normal(jax.random.key(1), (50, 2))
    >>> both = jts.Fuse(jts.Hotelling(), jts.DDKS())
    >>> result = jts.permutation_test(jax.random.key(0), x, 9 * x, both)
    >>> bool(result.at_floor), min(result.evidence, key=result.evidence.get)
    (True, 'DDKS')
    """

    parts: tuple[Statistic, ...]
    weights: tuple[Any, ...]

    def __init__(self, *parts: StatisticLike, weights: Sequence[Any] | None = None) -> None:
        if not parts:
            raise TypeError("Fuse needs statistics to fuse, as in Fuse(DDKS(), Energy()).")
        weights = (1.0,) * len(parts) if weights is None else tuple(weights)
        if len(weights) != len(parts):
            raise ValueError(f"weights must have one number for each of {len(parts)} parts.")
        check_between("weights", weights)
        vars(self).update(parts=tuple(map(as_statistic, parts)), weights=weights)
        for part in self.parts:
            if isinstance(part, Trained):
                raise ValueError(
                    f"{part.name} is tested on held-out rows only, so it cannot share labellings "
                    "with other parts. Fuse NTK(), which trains on all rows, or test it separately."
                )

    @property
    def reads(self) -> tuple[Any, ...]:
        return tuple(part.reads for part in self.parts)

    def bind(self, layout: Layout) -> Statistic:
        return Fuse(*(part.bind(layout) for part in self.parts), weights=self.weights)

    def max_batch(self, layout: Layout, budget: int) -> int:
        return min(part.max_batch(layout, budget) for part in self.parts)

    def prepare(self, key: Array, pooled: tuple[Any, ...]) -> list[Any]:
        keys = jax.random.split(key, len(self.parts))
        return [part.prepare(*given) for part, *given in zip(self.parts, keys, pooled, strict=True)]

    def evaluate(self, state: list[Any], labels: Array) -> list[Any]:
        return [part.evaluate(own, labels) for part, own in zip(self.parts, state, strict=True)]

    @property
    def part_names(self) -> tuple[str, ...]:
        names = [part.name for part in self.parts]
        return tuple(
            name if names.count(name) == 1 else f"{name} {names[: k + 1].count(name)}"
            for k, name in enumerate(names)
        )

    def part_weights(self, state: list[Any]) -> Array:
        return jnp.array(self.weights)

    def part_scores(self, state: list[Any], values: list[Any]) -> tuple[Array, Array]:
        scores, errors = [], []
        for part, own, value in zip(self.parts, state, values, strict=True):
            scores.append(part.finish(own, value))
            errors.append(jnp.broadcast_to(part.tolerance(own, scores[-1]), scores[-1].shape))
        return jnp.array(scores, default_float()), jnp.array(errors, default_float())
