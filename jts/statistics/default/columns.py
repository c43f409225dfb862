"""Evidence that single columns changed, from smooth functions of their ranks."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jts.statistics.default.features import log_bayes_factor

DECISIVE = 12.0  # the prior variance of a z-score that alone explains a rejection
# A change of shape moves the normal score a little, and each higher cosine less than the last.
SHAPE_PRIOR = np.array([3, 0, 4, 2, 1, 0.6], np.float32)
LIGHT_TIE_ROWS, LIGHT_TIE_SHARE = 3, 1 / 400


def normal_scores(uniform: Array) -> Array:
    """Tukey's lambda approximation to the normal quantile, which is far cheaper to compile."""
    return 4.91 * (uniform**0.14 - (1 - uniform) ** 0.14)


def column_features(uniform: Array, normal: Array) -> Array:
    """(rows, 6, d): the normal score, its square, and cosines 2 to 5 of the uniform score."""
    frequencies = np.pi * np.arange(2, 6, dtype=np.float32)[:, None]
    waves = jnp.cos(frequencies * uniform[:, None])
    return jnp.concatenate([normal[:, None], normal[:, None] ** 2, waves], axis=1)


def log_ties(ranks: Array, uniform: Array) -> Array:
    """How many rows share each value, in logs. Coarse rounding, clipping and filled gaps raise it.

    Light ties do not count, or float32 rows would differ from float64 rows of the same law.
    """
    tied = jnp.round(2 * (uniform * len(ranks) - ranks))
    return jnp.log(jnp.maximum(tied / max(LIGHT_TIE_ROWS, LIGHT_TIE_SHARE * len(ranks)), 1))


def shift_or_scale(z: Array) -> Array:
    """Each column's log Bayes factor, (d, batch), from the z-scores of its features."""
    shift, scale = log_bayes_factor(z[:2], DECISIVE)
    return jnp.logaddexp(shift, scale - 1)


def many_shapes(z: Array) -> Array:
    """The log Bayes factor for a share of the columns having changed shape."""
    share = min(0.5, z.shape[1] ** -0.5)
    return jnp.logaddexp(math.log(1 - share), math.log(share) + shape(z)).sum(axis=0)


def shape(z: Array) -> Array:
    """Each column's log Bayes factor for a change of any smooth kind."""
    return log_bayes_factor(z, SHAPE_PRIOR[:, None, None]).sum(axis=0)
