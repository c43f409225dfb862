"""How much each part of the default test counts, judged from the pooled rows alone.

Every part of a fusion costs the others some power. But the pooled sample shows which differences
are plausible: a changed mode needs modes, and a stray clump shows as a clump. Labels play no role
in these signs, so the p-value stays exact.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jts.core.device import matmul
from jts.omnibus import dependence
from jts.omnibus.geometry import Geometry
from jts.omnibus.mixture import Mixture
from jts.omnibus.neighbourhoods import Neighbourhoods

# A part's log weight is its base, plus these amounts for each sign that the pool shows.
# fmt: off
LOG_WEIGHTS = {
    #                  base factors wide skewed heavy correlated clumped clustered lawful ordered
    "common shift":   ( 1.5,   0,   -1,   -1,    0,      0,        0,       0,      0,     0),
    "means":          ( 1.0,   0.5, -1,    0,    1,      0,        1,       0,      0,     0),
    "whitened means": (-0.5,   3,   -1,    0,    0,      0,        0,       0,      0,     0),
    "one column":     ( 1.0,   0.5,  0,   -0.5, -0.5,    0,        0,       0,      0,     0),
    "column shapes":  (-1.5,   1,    0,    2,    1.5,    0,        0,       0,      0,     0),
    "ties":           (-0.7,   0,    0,    0,    0,      0,        0,       0,      0,     0),
    "spread":         ( 1.0,  -0.5,  0,    0,    1,      0,       -1,       0,      0,     0),
    "outliers":       (-0.5,   0,   -1,    1.5,  2.5,    0,       -1,      -1,      0,     0),
    "texture":        (-3.0,   0,    0,    0,    0,      0,        0,       0,      0,     3.5),
    "one pair":       ( 0.3,   0.5, -1,   -0.5, -0.5,    1,        0,       0,      0,     0),
    "correlations":   ( 0.0,   0,    0,   -1,   -1,      4,        0,       0,      0,     0),
    "curves":         (-0.5,   0,   -1,    0,    0.5,    0,        0,       0,      0,     0),
    "relations":      (-2.5,   0,    0,    0,   -0.5,    0,        0,       0,      4,     0),
    "clump":          (-0.7,   0,   -1,    0,   -1.5,    0,        4,       1,      0,     0),
    "balls":          (-0.5,   0.5,  3,    1,    0,      0,        0.5,     0,      0,     0),
    "kernel":         ( 0.3,   0,    2.5,  0.5,  1,      0,        0,       0,      0,     0),
    "clusters":       (-1.5,   0,    0,    1,   -1.5,    0,        0,       4,      0,     0),
}
# fmt: on
FLOOR = 0.008  # no part is ever switched off


def part_weights(
    geometry: Geometry, local: Neighbourhoods, clusters: Mixture, slack: Array, orderliness: Array
) -> Array:
    """`slack` is the variance that the tightest relation among the columns leaves."""
    table = jnp.array(list(LOG_WEIGHTS.values()), jnp.float32)
    return (
        jax.nn.softmax(matmul(table, _signs(geometry, local, clusters, slack, orderliness))) + FLOOR
    )


def _signs(
    geometry: Geometry, local: Neighbourhoods, clusters: Mixture, slack: Array, orderliness: Array
) -> Array:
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
    turns = jnp.stack([
        (misfit - 0.035) / 0.008,
        kurtosis - 2,
        1.2 * (dependence.pooled_evidence(dependence.coordinates(geometry)) - 2.8),
        5 * (tightest - 3.4),
        jnp.minimum((0.125 - clusters.border) / 0.012, (clusters.silhouette - 0.55) / 0.03),
        -2 * jnp.log(jnp.abs(slack) / 2e-3 + 1e-9),
        1.5 * (jnp.abs(orderliness) - 2.5),
    ])  # fmt: skip
    skewed, heavy, correlated, clumped, clustered, lawful, ordered = jax.nn.sigmoid(turns)
    # Strong factors are a trait of the data. It is weak correlation that hints at a change.
    correlated *= 1 - factors
    wide = factors * (d > 32)
    return jnp.stack(
        [1, factors, wide, skewed, heavy, correlated, clumped, clustered, lawful, ordered]
    )
