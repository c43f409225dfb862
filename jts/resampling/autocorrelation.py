"""For how many rows a series remembers its past.

The features are each column's rank, its square, and its product with the next column's. Each is
averaged over stretches of 1, 2, 4, ... rows, and neighbouring stretches are correlated. If those of
b rows have correlation r, a memory that fades exponentially lasts about b r / (1 - r) rows. Long
stretches show a faint but slow drift, as in a variance, that single rows hide.

Every sample is centred on its own, since in the pool a real shift would look like memory.
"""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from jts.inputs.pool import pool_samples
from jts.inputs.samples import Sample
from jts.numerics.frozen import is_traced

LEAST_STRETCHES = 8  # over all samples. Fewer can show no correlation
VALUES_AT_ONCE = 2**22


def memory(samples: list[Sample], false_alarms: float) -> Any:
    """That of the slowest feature, in rows. On independent rows it is 0, but for `false_alarms`."""
    ranks = pool_samples(samples, "table ranks").rows
    xp: Any = jnp if is_traced(ranks) else np
    (rows, d), ends = ranks.shape, np.cumsum([*map(len, samples)])[:-1]
    n_scales = max(1, (min(rows // LEAST_STRETCHES, max(map(len, samples)) // 2)).bit_length())
    # The sums below are scaled by their own terms, so their tails are at most a Gaussian's.
    bar = math.sqrt(2 * math.log((3 * d + 3) * n_scales / false_alarms / 8))

    longest, width = xp.zeros(()), max(2, VALUES_AT_ONCE // rows)
    for start in range(0, d, width):
        series = [_features(own) for own in xp.split(ranks[:, start : start + width], ends)]
        for scale in range(n_scales):
            each = _neighbours(series)
            # A memory too faint to show in any one column still counts if many share it.
            for products, squares in (each, [sums.sum(axis=-1) for sums in each]):
                longest = xp.maximum(longest, 2**scale * _lasting(products, squares, bar))
            series = [(own[:-1:2] + own[1::2]) / 2 for own in series]
    return longest


def _features(ranks: Any) -> Any:
    """(rows, 3, columns), each with mean 0 and variance 1, or 0."""
    xp = ranks.__array_namespace__()

    def standardised(values: Any) -> Any:
        values = values - values.mean(axis=0, keepdims=True)
        spread = xp.sqrt((values**2).mean(axis=0, keepdims=True))
        return values / xp.where(spread > 1e-3, spread, xp.inf)

    level = standardised((ranks - ranks[:1]).astype(np.float32))
    return standardised(xp.stack([level, level**2, level * xp.roll(level, 1, axis=1)], axis=1))


def _neighbours(series: list[Any]) -> tuple[Any, Any]:
    """The products of all neighbouring stretches, and the sum of their mean squares."""
    xp = series[0].__array_namespace__()
    earlier, later = (xp.concat([own[part] for own in series]) for part in np.s_[:-1, 1:])
    return earlier * later, (earlier**2 + later**2).sum(axis=0) / 2


def _lasting(products: Any, squares: Any, bar: float) -> Any:
    """The largest r / (1 - r) among the correlations that are `bar` standard errors above 0."""
    xp = products.__array_namespace__()
    total, error = products.sum(axis=0), xp.sqrt((products**2).sum(axis=0))
    sure = xp.where(total > bar * error, total - error, 0)  # the largest of many is too large
    return (sure / xp.maximum(squares - sure, 1e-30)).max()
