"""The maximum mean discrepancy, with one kernel or with MMD-FUSE's twenty."""

from functools import partial
from typing import Any, Literal

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jts.numerics.checks import check_between, check_choice, check_number
from jts.numerics.distances import distance_quantiles, euclidean, manhattan, squared_distances
from jts.numerics.frozen import derived, static
from jts.numerics.tiles import Count, present
from jts.resampling.labellings import Labellings
from jts.resampling.statistic import Layout, Statistic
from jts.statistics.kernel.forms import Forms
from jts.statistics.kernel.statistic import KernelState, KernelStatistic, Points, SoftMaximum

BANDWIDTHS = 10


def _manhattan(a: Array, b: Array, far: Array) -> Array:
    return manhattan(a, b)


# name: (the distance that sets bandwidths, the exponent's numerator, its factor at a bandwidth)
FAMILIES = {
    "gaussian": (euclidean, squared_distances, lambda width: -0.5 / width**2),
    "laplace": (_manhattan, _manhattan, lambda width: -1 / width),
}


def kernels(bandwidths: dict[str, Array], a: Array, b: Array, far: Array) -> Array:
    """One matrix for each family and each of its bandwidths."""
    distances = jnp.stack([FAMILIES[name][1](a, b, far) for name in bandwidths])
    factors = jnp.stack([FAMILIES[name][2](widths) for name, widths in bandwidths.items()])
    factors = jnp.maximum(factors, jnp.finfo(a.dtype).min)  # so that 0 times it is 0
    return jnp.exp(distances[:, None] * factors[..., None, None]).reshape(-1, len(a), len(b))


def quantiles(family: str, points: Points, count: Count, *shares: float) -> Array:
    distance = partial(FAMILIES[family][0], far=points.far)
    return distance_quantiles(distance, points.pool.rows, count, shares)


class MMD(KernelStatistic):
    """The unbiased estimate of MMD^2, a U-statistic, which can be negative.

    Args:
        bandwidth: h. By default the (lower) median of the positive distances between pooled rows.
            A gradient holds that median fixed.
        family: "gaussian", exp(-|a - b|^2 / (2 h^2)), or "laplace", exp(-|a - b|_1 / h).
        landmarks: if given, a labelling costs N times this, not N^2 / 2. The level stays exact.

    Gretton et al., "A Kernel Two-Sample Test" (2012).

    >>> import jts
    >>> round(float(jts.MMD(bandwidth=0.1)([0, 0], [4, 4])), 4)
    2.0
    """

    bandwidth: ArrayLike | None = None
    family: Literal["gaussian", "laplace"] = static(default="gaussian")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("family", self.family, *FAMILIES)
        if self.bandwidth is not None:
            check_between("bandwidth", self.bandwidth)

    def bind(self, layout: Layout) -> Statistic:
        layout.require_rows(self, 2)
        if self.bandwidth is not None:  # several may be given, but only to be mapped over
            check_number("bandwidth", self.bandwidth)
        return super().bind(layout)

    def settings(self, points: Points, count: Count) -> Array:
        if self.bandwidth is None:
            return quantiles(self.family, points, count, 0.5)
        return jnp.asarray(self.bandwidth, points.unit.dtype).reshape(1) / points.unit

    def kernel(self, state: KernelState, a: Array, b: Array) -> Array:
        return kernels({self.family: state.settings}, a, b, state.points.far)

    def measure(self, state: KernelState, labellings: Labellings) -> Array:
        forms = self.forms(state, labellings)
        return forms.unbiased(labellings.sizes(forms.pairs.dtype))[0]

    def term_size(self, state: KernelState) -> Any:
        return 4 / state.points.pool.count


class MMDFuse(SoftMaximum):
    """MMD-FUSE: a soft maximum of normalised, unbiased MMD^2 over twenty kernels.

    The kernels are Laplace and Gaussian, each with ten bandwidths evenly spaced from half the 5%
    quantile to twice the 95% quantile of the positive pooled distances. With n the smaller size,
    each MMD^2 is divided by sqrt(sum_{i != j} K_ij^2 / (n (n - 1))). The value is
    log mean exp(lambda MMD^2), with lambda = sqrt(n (n - 1)) as in the authors' documentation;
    their code uses n (n - 1). It costs twenty times `MMD`, and takes `landmarks` likewise. Under a
    design, each MMD^2 is instead standardised over labellings of that design.

    Biggs, Schrab and Gretton, "MMD-FUSE" (2023).

    >>> import jax, jts
    >>> x = jax.random.normal(jax.random.key(1), (30, 2))
    >>> bool(jts.permutation_test(jax.random.key(0), x, 5 * x, jts.MMDFuse()).at_floor)
    True
    """

    smaller: Any = derived()  # the observed n

    def bind(self, layout: Layout) -> Statistic:
        layout.require_rows(self, 2)
        return super().bind(layout).updated(smaller=float(min(layout.n, layout.m)))

    def settings(self, points: Points, count: Count) -> list[Array]:
        ends = [quantiles(family, points, count, 0.05, 0.95) for family in FAMILIES]
        return [jnp.linspace(low / 2, 2 * high, BANDWIDTHS) for low, high in ends]

    def kernel(self, state: KernelState, a: Array, b: Array) -> Array:
        return kernels(dict(zip(FAMILIES, state.settings, strict=True)), a, b, state.points.far)

    def scales(self, state: KernelState, forms: Forms, labellings: Labellings) -> Array:
        squares, total = forms.squares, labellings.count * 1.0
        if state.span is not None:  # the landmarks' own pairs give an estimate
            chosen = state.span.landmarks
            real, k = present(len(chosen), labellings.count), jnp.minimum(len(chosen), total)
            among = (self.kernel(state, chosen, chosen) ** 2 * real * real[:, None]).sum(
                axis=(1, 2)
            )
            squares = (among[:, None] - k) / k / (k - 1) * total * (total - 1)
        pairs = self.smaller * (self.smaller - 1)
        return pairs / jnp.sqrt(jnp.maximum(squares, jnp.finfo(squares.dtype).eps))
