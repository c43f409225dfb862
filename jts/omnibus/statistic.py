"""The default statistic."""

import math
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jts.core.ranks import column_ranks, uniform_scores
from jts.core.statistic import Layout, Statistic
from jts.fusion.combine import TIE, Fused
from jts.omnibus import columns, dependence, mixture, neighbourhoods, relations, weights
from jts.omnibus.features import either, feature_gaps
from jts.omnibus.features import log_bayes_factor as evidence
from jts.omnibus.geometry import NARROW, embed

MAX_VALUES = 2**28


class Pooled(NamedTuple):
    rows: dict[str, Array]
    neighbourhoods: neighbourhoods.Neighbourhoods
    mixture: mixture.Mixture
    weights: Array


class Omnibus(Fused):
    """The default test, for when you do not know how the samples differ.

    It fuses fourteen parts: for shifts, spread, tails and shape, for correlations, and for clumps,
    modes and other local changes. The pooled rows decide how much each counts. It ignores units and
    offsets, takes continuous, discrete and image data, and its cost is linear in N.

    `result.statistic` is the log of the parts' weighted mean 1 / p. It measures evidence, not
    distance: report `jts.ddks` or `jts.Energy()` for that. `result.evidence` has each part's p.

    >>> import jax, jts
    >>> x, y = jax.random.normal(jax.random.key(1), (2, 100, 4))
    >>> result = jts.permutation_test(jax.random.key(0), x, 2 * y)
    >>> bool(result.at_floor), bool(result.evidence["spread"] == result.pvalue)
    (True, True)
    """

    reads: ClassVar[Any] = ("ranks", "centred")

    @property
    def name(self) -> str:
        return "Omnibus"

    @property
    def random(self) -> bool:
        return True

    def bind(self, layout: Layout) -> Statistic:
        layout.limit(self, "rows", MAX_VALUES // layout.columns, "a subsample, or fewer columns")
        return _Ranked() if layout.columns > NARROW else self

    def max_batch(self, layout: Layout, budget: int) -> int:
        return max(32, min(2048, budget // (3 * layout.rows + 64 * layout.columns + 2**15)))

    def prepare(self, key: Array, pooled: tuple[Array, Array | None]) -> Pooled:
        geometry = embed(key, *pooled)
        lonely = neighbourhoods.loneliness(geometry.whitened[:, :24])
        residuals, slack = jnp.zeros_like(lonely)[:, None], jnp.ones_like(lonely[0])
        if pooled[1] is not None:
            residuals, slack = relations.residuals(pooled[1])
        derived = jnp.column_stack([geometry.radius, lonely, residuals])
        local, clusters = neighbourhoods.fit(geometry.points), mixture.fit(geometry.points)
        rows = {
            "uniform": geometry.uniform,
            "normal": geometry.normal,
            "common": (geometry.normal + geometry.values).mean(axis=1),
            "whitened": geometry.whitened,
            "paired": dependence.coordinates(geometry),
            "points": geometry.points,
            "derived": columns.normal_scores(uniform_scores(column_ranks(derived))),
        }
        return Pooled(rows, local, clusters, weights.part_weights(geometry, local, clusters, slack))

    def evaluate(self, state: Pooled, labels: Array) -> Array:
        def features(rows: dict[str, Array]) -> dict[str, Array]:
            derived = rows["derived"]
            return neighbourhoods.features(state.neighbourhoods, rows["points"]) | {
                "columns": columns.column_features(rows["uniform"], rows["normal"]),
                "uniform": rows["uniform"] - 0.5,
                "common": rows["common"],
                "whitened": rows["whitened"],
                "derived": jnp.stack([derived, derived**2, jnp.maximum(derived - 1, 0)], axis=1),
                "products": dependence.features(rows["paired"]),
                "clusters": mixture.features(state.mixture, rows["points"]),
            }

        gaps, total = feature_gaps(features, state.rows, labels), len(labels)
        by_column, products, local = gaps["columns"], gaps["products"], state.neighbourhoods
        d = by_column.z.shape[1]
        share = min(0.5, d**-0.5)  # of the columns that are expected to change shape
        (radius, lonely), (radius_2, lonely_2), (_, loneliest) = gaps["derived"].z[:, :2]
        nothing = jnp.zeros_like(radius)
        parts = {
            "common shift": gaps["common"].z ** 2,
            "means": (by_column.variance[0] * by_column.z[0] ** 2).sum(axis=0)
            + 12 * (gaps["uniform"].variance * gaps["uniform"].z ** 2).sum(axis=0),
            "whitened means": (gaps["whitened"].z ** 2).sum(axis=0),
            "one column": either(columns.shift_or_scale(by_column.z)),
            "column shapes": jnp.logaddexp(
                math.log(1 - share), math.log(share) + columns.shape(by_column.z)
            ).sum(axis=0),
            "spread": either(
                evidence(radius, 10.0), evidence(radius, 5.0) + evidence(radius_2, 8.0)
            ),
            "outliers": either(
                evidence(loneliest, 10.0), evidence(lonely, 8.0) + evidence(lonely_2, 2.0)
            ),
            "relations": either(evidence(gaps["derived"].z[:2, 2:], 10.0).sum(axis=0)),
            "one pair": dependence.one_pair(products, total) if d > 1 else nothing,
            "correlations": dependence.many_pairs(products, total) if d > 1 else nothing,
            "clump": neighbourhoods.clump(local, gaps["balls"]),
            "balls": neighbourhoods.any_ball(local, gaps["balls"]),
            "kernel": neighbourhoods.smooth(local, gaps["modes"]),
            "clusters": mixture.evidence(state.mixture, gaps["clusters"], total),
        }
        return jnp.stack([parts[name] for name in weights.LOG_WEIGHTS], axis=1)

    @property
    def part_names(self) -> tuple[str, ...]:
        return tuple(weights.LOG_WEIGHTS)

    def part_weights(self, state: Pooled) -> Array:
        return state.weights

    def part_scores(self, state: Pooled, values: Array) -> tuple[Array, Array]:
        # The parts are sums of squared z-scores, so their rounding is on the scale of 1 at least.
        return values.T, TIE * jnp.maximum(jnp.abs(values.T), 1)


class _Ranked(Omnibus):
    """Wide data needs no copy of its values."""

    reads = ("ranks", None)
