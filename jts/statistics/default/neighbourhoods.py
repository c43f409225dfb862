"""Local features, built around landmarks: how lonely a row is, balls, and smooth kernel modes.

The landmarks are the first pooled rows, which the engine has shuffled. Their number is fixed, so
the cost is linear in N, and a neighbourhood holds a fixed share of the rows.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jts.numerics.distances import squared_distances
from jts.numerics.products import matmul
from jts.numerics.tiles import map_tiles, tile_rows
from jts.statistics.default.features import Gaps, either, log_bayes_factor

LANDMARKS = 384
NEIGHBOURS = 64
CLUMP_SIZES, CLUMPS = (5, 8, 12, 18, 27, 40), 64
BALL_SIZES, BALL_CENTRES = (10, 20, 40), 128
KERNEL_LANDMARKS, MODES = 192, 64
LEADING_MODES = (8, 32)


class Neighbourhoods(NamedTuple):
    landmarks: Array
    centres: Array  # the landmark of each ball; the clumps come first
    inner: Array  # squared radii, between which membership falls from 1 to 0
    outer: Array
    tightness: Array  # (clumps, 1): how far each stands out from its surroundings, as a z-score
    width: Array
    modes: Array  # (kernel landmarks, modes)
    priors: Array  # (coarse and fine, modes): the variance of each mode's z-score under a change


def loneliness(points: Array) -> Array:
    """The mean log squared distance from each row to its eight nearest landmarks."""
    landmarks = points[:LANDMARKS]

    def of_tile(rows: Array) -> Array:
        nearest = -lax.top_k(-squared_distances(rows, landmarks), min(9, len(landmarks)))[0]
        return jnp.log(nearest[:, 1:] + 1e-6).mean(axis=1)  # the nearest may be the row itself

    return map_tiles(of_tile, points, tile_rows(len(landmarks), len(points)))


def fit(points: Array) -> Neighbourhoods:
    landmarks = points[:LANDMARKS]
    count = len(landmarks)
    among = squared_distances(landmarks, landmarks)
    nearest = -lax.top_k(-among, min(NEIGHBOURS + 1, count))[0]
    # A small pool has fewer neighbours than are asked for below, so its own are spread out.
    nearest = nearest[
        :, np.ceil(np.linspace(0, nearest.shape[1] - 1, NEIGHBOURS + 1)).astype(int)[1:]
    ]
    typical = jnp.exp(jnp.log(nearest[:, 30] + 1e-9).mean())
    nearest += 1e-3 * typical  # so that ties are not infinitely tight

    # A clump's members are much nearer to its centre than the next rows are.
    place = np.arange(NEIGHBOURS)[:, None]
    sizes = np.array(CLUMP_SIZES)
    members, next_rows = (
        (sizes // 3 <= place) & (place < sizes),
        (sizes <= place) & (place < 1.5 * sizes + 2),
    )
    jumps = matmul(jnp.log(nearest), next_rows / next_rows.sum(0) - members / members.sum(0))
    jumps -= jumps.mean(axis=0)
    jumps *= lax.rsqrt((jumps**2).mean(axis=0) + 1e-4)
    tightness, chosen = lax.top_k(jumps.ravel(), min(CLUMPS, jumps.size))
    edges = jnp.sqrt(nearest[:, sizes - 1] * nearest[:, sizes + 1]).ravel()[chosen]

    balls = np.array(BALL_SIZES)
    inner, outer = (nearest[:BALL_CENTRES, k].T.ravel() for k in (balls // 2, balls * 3 // 2))
    ball_centres = np.tile(np.arange(min(BALL_CENTRES, count)), len(balls))

    among = among[:KERNEL_LANDMARKS, :KERNEL_LANDMARKS]
    # In few dimensions near neighbours are much nearer than the rest, and finer detail can be seen.
    width = jnp.minimum(jnp.sqrt(among).mean() ** 2 / 3, 2 * typical) + 1e-9
    kernel = jnp.exp(-among / width)
    kernel -= kernel.mean(axis=0) + kernel.mean(axis=1, keepdims=True) - kernel.mean()
    strengths, modes = jnp.linalg.eigh(kernel)
    strengths, modes = strengths[::-1][:MODES], modes[:, ::-1][:, :MODES]
    # The leading modes count alike and the rest fade, as in a regularised kernel discriminant.
    ridges = strengths[np.minimum(LEADING_MODES, len(strengths) // 2), None]
    gains = jnp.abs(strengths) / (jnp.abs(strengths) + jnp.abs(ridges) + 1e-3 * strengths[0] + 1e-6)
    return Neighbourhoods(
        landmarks=landmarks,
        centres=jnp.concatenate([chosen // len(sizes), ball_centres]),
        inner=jnp.concatenate([0.85 * edges, inner]),
        outer=jnp.concatenate([1.1 * edges, 1.001 * outer]),
        tightness=tightness[:, None],
        width=width,
        modes=modes * (strengths > 1e-4 * strengths[0] + 1e-6),
        priors=5 * gains * lax.rsqrt((gains**2).sum(axis=1, keepdims=True) + 1e-9),
    )


def features(model: Neighbourhoods, points: Array) -> dict[str, Array]:
    to_centres = squared_distances(points, model.landmarks[model.centres])
    kernel = jnp.exp(-squared_distances(points, model.landmarks[:KERNEL_LANDMARKS]) / model.width)
    return {
        "balls": jnp.clip((model.outer - to_centres) / (model.outer - model.inner), 0, 1),
        "modes": matmul(kernel, model.modes),
    }


def clump(model: Neighbourhoods, balls: Gaps) -> Array:
    """A scan over the tightest balls, in which tighter ones count for much more."""
    z = balls.z[: len(model.tightness)]
    return either(log_bayes_factor(z, 9.0) + 2 * jnp.minimum(model.tightness, 5))


def any_ball(model: Neighbourhoods, balls: Gaps) -> Array:
    """One ball is lopsided, or many small ones are a little."""
    z = balls.z[len(model.tightness) :]
    many = 0.03 * (z[: len(z) // len(BALL_SIZES)] ** 2 - 1).sum(axis=0)
    return either(0.45 * z**2 - math.log(len(z)), many)


def smooth(model: Neighbourhoods, modes: Gaps) -> Array:
    """A change that the kernel's leading modes describe."""
    return either(log_bayes_factor(modes.z, model.priors[..., None]).sum(axis=1))
