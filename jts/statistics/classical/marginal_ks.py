"""The largest one-dimensional Kolmogorov-Smirnov statistic over the columns."""

from jax import Array

from jts.resampling.pool import Pool
from jts.statistics.orthant.lines import LargestKS


class MarginalKS(LargestKS):
    """max over columns j and values t of |F_j(t) - G_j(t)|. It cannot see dependence.

    After one sort of each column, a labelling costs N d.

    >>> import jts
    >>> float(jts.MarginalKS()([[0, 5], [1, 6]], [[0, 6], [1, 7]]))
    0.5
    """

    reads = "ranks"

    def project(self, pool: Pool) -> Array:
        return pool.rows.T
