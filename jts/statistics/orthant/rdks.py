"""Radial ddKS: KS statistics of the distances to d + 1 corners of the pooled box."""

import jax.numpy as jnp
from jax import Array

from jts.numerics.scaling import centre
from jts.resampling.pool import Pool
from jts.statistics.orthant.lines import LargestKS

SIDE = 2.0**52  # of the cube. At 1, the squares of the bulk would vanish beside a row of 1e30


class RDKS(LargestKS):
    """The largest KS statistic between the samples' distances to a corner of the pooled box.

    The box is scaled to the unit cube, and the corners are its lowest and that one's d neighbours.
    After d + 1 sorts a labelling costs (d + 1) N, so d may be in the thousands.

    Hagen et al., arXiv 2106.13706.

    >>> import jts
    >>> float(jts.rdks([[0, 0], [1, 1]], [[2, 2], [3, 3]]))
    1.0
    """

    reads = "unitless"

    def project(self, pool: Pool) -> Array:
        # Squared distances sort alike, whatever constant is taken off. Measured from the middle
        # row, they keep the bulk's precision even if a few wild rows stretch the box.
        columns = centre(pool.rows, pool.count)
        low, high = columns.min(axis=0), columns.max(axis=0)
        span = jnp.where(high > low, high - low, 1)
        places, corner = columns / span * SIDE, low / span * SIDE
        to_lowest = (places * (places - 2 * corner)).sum(axis=1)
        return jnp.vstack([to_lowest, to_lowest - 2 * SIDE * places.T])


rdks = RDKS()
