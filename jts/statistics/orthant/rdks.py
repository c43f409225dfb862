"""Radial ddKS: KS statistics of the distances to d + 1 corners of the pooled box."""

import jax.numpy as jnp
from jax import Array

from jts.statistics.orthant.lines import LargestKS


class RDKS(LargestKS):
    """The largest KS statistic between the samples' distances to a corner of the pooled box.

    The box is scaled to the unit cube, and the corners are its lowest and that one's d neighbours.
    After d + 1 sorts a labelling costs (d + 1) N, so d may be in the thousands.

    Hagen et al., arXiv 2106.13706.

    >>> import jts
    >>> float(jts.rdks([[0, 0], [1, 1]], [[2, 2], [3, 3]]))
    1.0
    """

    reads = "centred"

    def project(self, pooled: Array) -> Array:
        low, high = pooled.min(axis=0), pooled.max(axis=0)
        unit = (pooled - low) / jnp.where(high > low, high - low, 1)
        # Squared distances sort alike. The neighbour on axis j is 1 - 2 u_j further away.
        to_lowest = (unit**2).sum(axis=1)
        return jnp.vstack([to_lowest, to_lowest + (1 - 2 * unit.T)])


rdks = RDKS()
