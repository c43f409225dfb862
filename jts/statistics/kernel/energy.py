"""The energy distance, 2 E|X - Y| - E|X - X'| - E|Y - Y'|."""

import jax.numpy as jnp
from jax import Array

from jts.numerics.checks import check_flag
from jts.numerics.distances import euclidean, root
from jts.numerics.frozen import static
from jts.numerics.products import matmul
from jts.resampling.labellings import Labellings
from jts.statistics.kernel.statistic import KernelState, KernelStatistic


class Energy(KernelStatistic):
    """The energy distance. It is in the units of the data, and differentiable.

    Args:
        unbiased: by default it is the V-statistic, whose means include each row with itself, and
            which is never negative. The U-statistic leaves those out, so that sizes do not bias it.
        landmarks: if given, the distance is measured in the span of this many random pooled rows.
            A labelling then costs N times this, not N^2 / 2. The level stays exact.

    Szekely and Rizzo, "Testing for Equal Distributions in High Dimension" (2004).

    >>> import jts
    >>> float(jts.Energy()([0, 2], [4, 6]))
    6.0
    """

    unbiased: bool = static(default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag("unbiased", self.unbiased)

    def kernel(self, state: KernelState, a: Array, b: Array) -> Array:
        # |a| + |b| - |a - b|: the lengths cancel in the form, and make the matrix positive
        # semi-definite. As a quotient it loses nothing when one of the rows is far out.
        length_a, length_b = root((a**2).sum(axis=1))[:, None], root((b**2).sum(axis=1))
        around = length_a + length_b + euclidean(a, b, state.points.far)
        return (2 * (length_a * length_b + matmul(a, b.T)) / jnp.where(around > 0, around, 1))[None]

    def measure(self, state: KernelState, labellings: Labellings) -> Array:
        forms = self.forms(state, labellings)
        if self.unbiased:
            return state.points.unit * forms.unbiased(labellings.sizes(forms.pairs.dtype))[0]
        return state.points.unit * jnp.maximum(forms.biased()[0], 0)

    def term_size(self, state: KernelState) -> Array:
        return 4 * state.points.typical / state.points.pool.count * state.points.unit
