"""The exact d-dimensional Kolmogorov-Smirnov distance.

A centre c cuts space into 2^d orthants by the tests z_j >= c_j. An orthant with a rows of x and b
of y has gap |a/n - b/m|. D1 is the largest gap over centres in x, and D2 over centres in y.
"""

from typing import Any, Literal

import jax.numpy as jnp
from jax import Array

from jts.core.device import on_accelerator
from jts.core.frozen import check_choice, static
from jts.core.statistic import Layout, Statistic
from jts.orthant import occupied, slabs
from jts.orthant.gaps import Counting, Fraction, Gap, Sizes

MAX_SLAB_COLUMNS = 4
MAX_ROWS = {1: 2**24, 2: 4_000_000, 3: 1_000_000}
MAX_ROWS_OTHERWISE = 250_000
CPU_BATCH = 255  # with the pooled counts, a whole number of vectors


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
        most = MAX_ROWS.get(layout.columns, MAX_ROWS_OTHERWISE)
        layout.limit(self, "rows", most, "VDKS() or RDKS(), which are near-linear")
        return self

    def max_batch(self, layout: Layout, budget: int) -> int:
        return exact_batch(layout, budget)

    def prepare(self, key: Array, pooled: Array) -> Any:
        return prepare_exact(pooled)

    def evaluate(self, state: Any, labels: Array) -> Fraction:
        centres = jnp.arange(len(labels), dtype=jnp.int32)
        return self.combined(*exact_gaps(state, labels, centres), Sizes.of(labels))


def prepare_exact(ranks: Array) -> slabs.Slabs | Array:
    return slabs.prepare(ranks) if ranks.shape[1] <= MAX_SLAB_COLUMNS else ranks


def exact_gaps(state: slabs.Slabs | Array, labels: Array, centres: Array) -> tuple[Gap, Gap]:
    """D1 and D2 over the given rows as centres."""
    if isinstance(state, slabs.Slabs):
        return slabs.largest_gaps(state, labels, centres)
    return occupied.largest_gaps(state, labels, centres)


def exact_batch(layout: Layout, budget: int) -> int:
    if layout.columns > MAX_SLAB_COLUMNS:
        return budget // (4 * layout.rows)
    fitting = budget // (32 * layout.rows)
    return fitting if on_accelerator() else min(fitting, CPU_BATCH)


ddks = DDKS()
