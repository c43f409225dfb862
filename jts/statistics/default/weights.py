"""How much each part of the default test counts, judged from the pooled rows alone.

Every part of a fusion costs the others some power. But the pooled sample shows which differences
are plausible: a changed mode needs modes, and a stray clump shows as a clump. Labels play no role
in these signs, so the p-value stays exact.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jts.numerics.products import matmul
from jts.statistics.default import dependence
from jts.statistics.default.geometry import NARROW, Geometry
from jts.statistics.default.mixture import Mixture
from jts.statistics.default.neighbourhoods import Neighbourhoods

# A part's log weight is its base, plus these amounts for each sign that the pool shows.
LOG_WEIGHTS: dict[str, dict[str, float]] = {
    "common shift": dict(base=1.5, wide=-1, skewed=-1),
    "means": dict(base=1, factors=0.5, wide=-1, diffuse=1.2, heavy=1, clumped=1),
    "whitened means": dict(base=-0.5, factors=3, wide=-1),
    "one column": dict(base=1, factors=0.5, skewed=-0.5, heavy=-0.5),
    "column shapes": dict(base=-1.5, factors=1, skewed=2, heavy=1.5),
    "ties": dict(base=-0.7),
    "spread": dict(base=1, factors=-0.5, diffuse=0.5, heavy=1, clumped=-1),
    "outliers": dict(base=-0.5, wide=-1, skewed=1.5, heavy=2.5, clumped=-1, clustered=-1),
    "texture": dict(base=-3, ordered=3.5),
    "one pair": dict(
        base=0.3, factors=0.5, wide=-1, diffuse=-1, skewed=-0.5, heavy=-0.5, correlated=1
    ),
    "correlations": dict(base=0, diffuse=-1, skewed=-1, heavy=-1, correlated=4),
    "curves": dict(base=-0.5, wide=-1, diffuse=-1, heavy=0.5),
    "relations": dict(base=-2.5, heavy=-0.5, lawful=4),
    "clump": dict(base=-0.7, wide=-1, heavy=-1.5, clumped=4, clustered=1),
    "balls": dict(base=-0.5, factors=0.5, wide=3, skewed=1, clumped=0.5),
    "kernel": dict(base=0.3, wide=2.5, diffuse=-0.5, skewed=0.5, heavy=1),
    "clusters": dict(base=-1.5, skewed=1, heavy=-1.5, clustered=4),
}
FLOOR = 0.008  # no part is ever switched off


def part_weights(
    geometry: Geometry, local: Neighbourhoods, clusters: Mixture, slack: Array, orderliness: Array
) -> Array:
    """`slack` is the variance that the tightest relation among the columns leaves."""
    signs = _signs(geometry, local, clusters, slack, orderliness)
    table = jnp.array([[part.get(sign, 0.0) for sign in signs] for part in LOG_WEIGHTS.values()])
    return jax.nn.softmax(matmul(table, jnp.stack(list(signs.values())))) + FLOOR


def _signs(
    geometry: Geometry, local: Neighbourhoods, clusters: Mixture, slack: Array, orderliness: Array
) -> dict[str, Any]:
    """Each runs from 0 to 1, and turns at about what a Gaussian pool shows by chance."""
    rows, d = geometry.values.shape
    normal, values, variances = geometry.normal, geometry.values, geometry.variances

    squares = jnp.stack([normal * values, normal**2, values**2]).mean(axis=1)
    misfit = jnp.where(squares[1] > 0, 1 - squares[0] ** 2 / (squares[1] * squares[2]), 0).mean()
    noise_edge = squares[2].mean() * (1 + math.sqrt(d / rows)) ** 2  # Marchenko and Pastur's
    factors = jax.nn.sigmoid(6 * jnp.log(variances[0] / (1.7 * noise_edge + 1e-9) + 1e-9))

    rank = jnp.maximum((variances > 0).sum(), 1)
    excess = ((geometry.radius - rank) ** 2).mean()
    kurtosis = jnp.log(excess / (2 * rank) + 1e-3) * jnp.sqrt(rows / (2 + 12 / rank))
    tightest = jnp.log(jnp.exp(2 * jnp.minimum(local.tightness, 7)).mean()) / 2
    correlation = dependence.pooled_evidence(dependence.coordinates(geometry))
    gaps, separation = (0.125 - clusters.border) / 0.012, (clusters.silhouette - 0.55) / 0.03
    sigmoid = jax.nn.sigmoid
    return {
        "base": 1.0,
        "factors": factors,
        "wide": factors * (d > 32),
        "diffuse": (1 - factors) * (d > NARROW),
        "skewed": sigmoid((misfit - 0.035) / 0.008),
        "heavy": sigmoid(kurtosis - 2),
        # Strong factors are a trait of the data. It is weak correlation that hints at a change.
        "correlated": (1 - factors) * sigmoid(1.2 * (correlation - 2.8)),
        "clumped": sigmoid(5 * (tightest - 3.4)),
        "clustered": sigmoid(jnp.minimum(gaps, separation)),
        "lawful": sigmoid(-2 * jnp.log(jnp.abs(slack) / 2e-3 + 1e-9)),
        "ordered": sigmoid(1.5 * (jnp.abs(orderliness) - 2.5)),
    }
