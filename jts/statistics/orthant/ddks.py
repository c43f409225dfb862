"""The exact d-dimensional Kolmogorov-Smirnov distance.

A centre c cuts space into 2^d orthants by the tests z_j >= c_j. An orthant with a rows of x and b
of y has gap |a/n - b/m|. D1 is the largest gap over centres in x, and D2 over centres in y.
"""

from typing import Any, Literal

import jax.numpy as jnp
from jax import Array

from jts.numerics.frozen import check_choice, static
from jts.resampling.statistic import Layout, Statistic
from jts.statistics.orthant import exact
from jts.statistics.orthant.gaps import Counting, Fraction, Gap, Sizes


class Orthant(Counting):
    """What exact and voxel ddKS share: they read ranks, and combine D1 with D2."""

    reads = "ranks"
    combine: Literal["mean", "max"] = static(default="mean")

    def __post_init__(self) -> None:
        check_choice("combine", self.combine, "mean", "max")

    def combined(self, over_x: Gap, over_y: Gap, sizes: Sizes) -> Fraction:
        if self.combine == "max":
            return sizes.fraction(over_x.maximum(over_y))
        return sizes.fraction(over_x.plus(over_y), terms=2)


class DDKS(Orthant):
    """Exact ddKS: (D1 + D2) / 2, or with `combine="max"` the larger of the two.

    It lies in [0, 1] and ignores any increasing change of a column's units. In one dimension the
    max form is the Kolmogorov-Smirnov statistic. After one sort, a labelling costs N at d = 1,
    about N^(2 - 1/d) up to d = 4, and at most N^2 beyond; nothing grows as 2^d.

    Hagen et al., "Accelerated Computation of a High Dimensional Kolmogorov-Smirnov Distance",
    arXiv 2106.13706.

    >>> import jts
    >>> float(jts.ddks([0, 1], [2, 3])), float(jts.DDKS(combine="max")([0, 1], [2, 3]))
    (0.75, 1.0)
    """

    def bind(self, layout: Layout) -> Statistic:
        exact.check_size(self, layout)
        return self

    def max_batch(self, layout: Layout, budget: int) -> int:
        return exact.max_batch(layout, budget)

    def prepare(self, key: Array, pooled: Array) -> Any:
        return exact.prepare(pooled)

    def evaluate(self, state: Any, labels: Array) -> Fraction:
        centres = jnp.arange(len(labels), dtype=jnp.int32)
        return self.combined(*exact.largest_gaps(state, labels, centres), Sizes.of(labels))


ddks = DDKS()
