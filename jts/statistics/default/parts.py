"""The default's parts. Each is a score of the gaps in some label-free features of the rows."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jts.numerics.ranks import column_ranks, uniform_scores
from jts.statistics.default import columns, dependence, mixture, neighbourhoods, relations, texture
from jts.statistics.default.features import Gaps, either
from jts.statistics.default.features import log_bayes_factor as evidence
from jts.statistics.default.geometry import embed
from jts.statistics.default.weights import part_weights

LONELY_COMPONENTS = 24


class Pooled(NamedTuple):
    rows: dict[str, Array]  # what the features are made from, each (N, ...)
    neighbourhoods: neighbourhoods.Neighbourhoods
    mixture: mixture.Mixture
    weights: Array


def prepare(key: Array, ranks: Array, centred: Array | None, row_shape: tuple[int, ...]) -> Pooled:
    geometry = embed(key, ranks, centred)
    length = (geometry.normal**2).mean(axis=1)
    lonely = neighbourhoods.loneliness(geometry.whitened[:, :LONELY_COMPONENTS])
    rough, orderliness = texture.roughness(geometry.normal, row_shape)
    ties = columns.log_ties(ranks, geometry.uniform)
    if centred is None:
        ties = ties.mean(axis=1, keepdims=True)
        residuals, slack = jnp.zeros_like(ties), jnp.ones_like(orderliness)
    else:
        residuals, slack = relations.residuals(centred)
    summaries = jnp.column_stack([geometry.radius, length, lonely, rough, residuals])
    local, clusters = neighbourhoods.fit(geometry.points), mixture.fit(geometry.points)
    rows = {
        "uniform": geometry.uniform,
        "normal": geometry.normal,
        "ties": ties,
        "common": (geometry.normal + geometry.values).mean(axis=1),
        "whitened": geometry.whitened,
        "paired": dependence.coordinates(geometry),
        "curved": dependence.curved_coordinates(geometry),
        "points": geometry.points,
        "summaries": columns.normal_scores(uniform_scores(column_ranks(summaries))),
    }
    weights = part_weights(geometry, local, clusters, slack, orderliness)
    return Pooled(rows, local, clusters, weights)


def features(pooled: Pooled, rows: dict[str, Array]) -> dict[str, Array]:
    """For a tile of `pooled.rows`."""
    summaries = rows["summaries"]
    return neighbourhoods.features(pooled.neighbourhoods, rows["points"]) | {
        "columns": columns.column_features(rows["uniform"], rows["normal"]),
        "uniform": rows["uniform"] - 0.5,
        "ties": rows["ties"],
        "common": rows["common"],
        "whitened": rows["whitened"],
        "summaries": jnp.stack([summaries, summaries**2, jnp.maximum(summaries - 1, 0)], axis=1),
        "pairs": dependence.pair_products(rows["paired"]),
        "curves": dependence.curved_products(rows["curved"]),
        "clusters": mixture.features(pooled.mixture, rows["points"]),
    }


def scores(pooled: Pooled, gaps: dict[str, Gaps], rows: int) -> dict[str, Array]:
    """One for each part and labelling."""
    by_column, uniform, local = gaps["columns"], gaps["uniform"], pooled.neighbourhoods
    level, spread, upper_tail = gaps["summaries"].z
    sizes, lonely, rough, residuals = slice(2), 2, 3, slice(4, None)
    many_columns, nothing = by_column.z.shape[1] > 1, jnp.zeros_like(level[0])
    return {
        "common shift": gaps["common"].z ** 2,
        "means": (
            by_column.variance[0] * by_column.z[0] ** 2 + 12 * uniform.variance * uniform.z**2
        ).sum(axis=0),
        "whitened means": (gaps["whitened"].z ** 2).sum(axis=0),
        "one column": either(columns.shift_or_scale(by_column.z)),
        "column shapes": columns.many_shapes(by_column.z),
        "ties": either(evidence(gaps["ties"].z, columns.DECISIVE)),
        "spread": either(
            evidence(level[sizes], 10.0), evidence(level[sizes], 5.0) + evidence(spread[sizes], 8.0)
        ),
        "outliers": either(
            evidence(upper_tail[lonely], 10.0),
            evidence(level[lonely], 8.0) + evidence(spread[lonely], 2.0),
        ),
        "texture": evidence(level[rough], 10.0) + evidence(spread[rough], 1.0),
        "relations": either(evidence(level[residuals], 10.0) + evidence(spread[residuals], 10.0)),
        "one pair": dependence.one_product(gaps["pairs"], rows) if many_columns else nothing,
        "correlations": dependence.many_pairs(gaps["pairs"], rows) if many_columns else nothing,
        "curves": dependence.one_product(gaps["curves"], rows) if many_columns else nothing,
        "clump": neighbourhoods.clump(local, gaps["balls"]),
        "balls": neighbourhoods.any_ball(local, gaps["balls"]),
        "kernel": neighbourhoods.smooth(local, gaps["modes"]),
        "clusters": mixture.evidence(pooled.mixture, gaps["clusters"], rows),
    }
