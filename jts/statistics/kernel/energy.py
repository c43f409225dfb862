"""The energy distance, 2 E|X - Y| - E|X - X'| - E|Y - Y'|."""

import jax.numpy as jnp
from jax import Array

from jts.numerics.distances import euclidean, root
from jts.numerics.frozen import static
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

    def kernel(self, settings: None, a: Array, b: Array) -> Array:
        # The lengths cancel in the form, and make the matrix positive semi-definite.
        length_a, length_b = (root((rows**2).sum(axis=1)) for rows in (a, b))
        return (length_a[:, None] + length_b - euclidean(a, b))[None]

    def evaluate(self, state: KernelState, labels: Array) -> Array:
        forms = self.forms(state, labels)
        return forms.unbiased(labels)[0] if self.unbiased else jnp.maximum(forms.biased()[0], 0)
