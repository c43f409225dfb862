"""The maximum mean discrepancy, with one kernel or with MMD-FUSE's twenty."""

from typing import Literal

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jts.numerics.distances import distance_quantiles, euclidean, manhattan, squared_distances
from jts.numerics.frozen import check_between, check_choice, static
from jts.resampling.statistic import Layout, Statistic
from jts.statistics.kernel.statistic import KernelState, KernelStatistic, log_mean_exp

BANDWIDTHS = 10


# name: (the distance that sets bandwidths, the exponent's numerator, its factor at a bandwidth)
FAMILIES = {
    "gaussian": (euclidean, squared_distances, lambda width: -0.5 / width**2),
    "laplace": (manhattan, manhattan, lambda width: -1 / width),
}


def kernels(bandwidths: dict[str, Array], a: Array, b: Array) -> Array:
    """One matrix for each family and each of its bandwidths."""
    distances = jnp.stack([FAMILIES[name][1](a, b) for name in bandwidths])
    factors = jnp.stack([FAMILIES[name][2](widths) for name, widths in bandwidths.items()])
    return jnp.exp(distances[:, None] * factors[..., None, None]).reshape(-1, len(a), len(b))


class MMD(KernelStatistic):
    """The unbiased estimate of MMD^2, a U-statistic, which can be negative.

    Args:
        bandwidth: h. By default the (lower) median of the positive distances between pooled rows.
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
        return super().bind(layout)

    def settings(self, points: Array) -> Array:
        if self.bandwidth is None:
            return distance_quantiles(FAMILIES[self.family][0], points, (0.5,))
        return jnp.asarray(self.bandwidth, points.dtype).reshape(1)

    def kernel(self, settings: Array, a: Array, b: Array) -> Array:
        return kernels({self.family: settings}, a, b)

    def evaluate(self, state: KernelState, labels: Array) -> Array:
        return self.forms(state, labels).unbiased(labels)[0]

    def term_size(self, rows: int) -> float:
        return 4 / rows


class MMDFuse(KernelStatistic):
    """MMD-FUSE: a soft maximum of normalised, unbiased MMD^2 over twenty kernels.

    The kernels are Laplace and Gaussian, each with ten bandwidths evenly spaced from half the 5%
    quantile to twice the 95% quantile of the positive pooled distances. With n the smaller size,
    each MMD^2 is divided by sqrt(sum_{i != j} K_ij^2 / (n (n - 1))). The value is
    log mean exp(lambda MMD^2), with lambda = sqrt(n (n - 1)) as in the authors' documentation;
    their code uses n (n - 1). It costs twenty times `MMD`, and takes `landmarks` likewise.

    Biggs, Schrab and Gretton, "MMD-FUSE" (2023).

    >>> import jax, jts
    >>> x = jax.random.normal(jax.random.key(1), (30, 2))
    >>> bool(jts.permutation_test(jax.random.key(0), x, 5 * x, jts.MMDFuse()).at_floor)
    True
    """

    def bind(self, layout: Layout) -> Statistic:
        layout.require_rows(self, 2)
        super().bind(layout)
        return _SizedFuse(min(layout.n, layout.m), landmarks=self.landmarks)

    def settings(self, points: Array) -> list[Array]:
        ends = [
            distance_quantiles(metric, points, (0.05, 0.95)) for metric, *_ in FAMILIES.values()
        ]
        return [jnp.linspace(low / 2, 2 * high, BANDWIDTHS) for low, high in ends]

    def kernel(self, settings: list[Array], a: Array, b: Array) -> Array:
        return kernels(dict(zip(FAMILIES, settings, strict=True)), a, b)


class _SizedFuse(MMDFuse):
    """Keeps the observed n. If clusters could vary it, lambda would favour balanced labellings."""

    smaller: int = static(default=0)

    @property
    def name(self) -> str:
        return "MMDFuse"

    def evaluate(self, state: KernelState, labels: Array) -> Array:
        forms, total = self.forms(state, labels), len(labels)
        squares = forms.squares
        if state.filtered is not None:  # those are of the centred kernels, so estimate them afresh
            chosen = state.filtered.spectrum.landmarks
            among = (self.kernel(state.settings, chosen, chosen) ** 2).sum(axis=(1, 2))[:, None]
            squares = (
                (among - len(chosen)) / len(chosen) / (len(chosen) - 1) * total * (total - 1.0)
            )
        pairs = self.smaller * (self.smaller - 1.0)
        scale = pairs / jnp.sqrt(jnp.maximum(squares, jnp.finfo(squares.dtype).eps))
        return log_mean_exp(scale * forms.unbiased(labels))

    def term_size(self, rows: int) -> float:
        return rows**0.5
