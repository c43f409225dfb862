"""What the kernel statistics share: their limits, and their exact and landmark forms."""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jts.numerics.device import cache_sized
from jts.numerics.frozen import check_count, static
from jts.numerics.scaling import centre
from jts.resampling.statistic import Layout, Statistic
from jts.statistics.kernel.forms import (
    Filtered,
    Forms,
    apply_gains,
    decompose,
    exact_forms,
    landmark_forms,
)

MAX_EXACT_ROWS = 200_000
MAX_LANDMARKS = 4096


class KernelState(NamedTuple):
    points: Array
    settings: Any
    filtered: Filtered | None


class KernelStatistic(Statistic):
    """A subclass defines `kernel` and `evaluate`."""

    reads = "centred"
    landmarks: int | None = static(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.landmarks is not None:
            check_count("landmarks", self.landmarks, 2, MAX_LANDMARKS)

    @property
    def n_landmarks(self) -> int | None:
        return self.landmarks

    @property
    def random(self) -> bool:
        return self.landmarks is not None

    def points(self, pooled: Array) -> Array:
        return centre(pooled)

    def settings(self, points: Array) -> Any:
        """What the kernel takes from the pooled rows, such as bandwidths."""
        return None

    def kernel(self, settings: Any, a: Array, b: Array) -> Array:
        raise NotImplementedError

    def gains(self, eigenvalues: Array) -> Array:
        """The weights of the eigenmodes in the landmark form, (kernels, filters, modes)."""
        return eigenvalues[:, None]

    def bind(self, layout: Layout) -> Statistic:
        if self.n_landmarks is None:
            layout.limit(
                self, "rows", MAX_EXACT_ROWS, f"{self.name}(landmarks=256), which is linear"
            )
        return self

    def max_batch(self, layout: Layout, budget: int) -> int:
        return max(32, cache_sized(budget // (4 * layout.rows), 4096))

    def prepare(self, key: Array, pooled: Array) -> KernelState:
        points = self.points(pooled)
        settings = self.settings(points[: self.n_landmarks])
        if self.n_landmarks is None:
            return KernelState(points, settings, None)
        kernel = partial(self.kernel, settings)
        spectrum = decompose(kernel, points, self.n_landmarks)
        gains = self.gains(spectrum.eigenvalues)
        return KernelState(points, settings, apply_gains(kernel, points, spectrum, gains))

    def forms(self, state: KernelState, labels: Array) -> Forms:
        kernel = partial(self.kernel, state.settings)
        if state.filtered is None:
            return exact_forms(kernel, state.points, labels)
        return landmark_forms(kernel, state.points, state.filtered, labels)

    def tolerance(self, state: KernelState, scores: Array) -> Array:
        # A form is what is left when large terms cancel, and it keeps their rounding.
        cancelled = 32 * jnp.finfo(scores.dtype).eps * self.term_size(len(state.points))
        return 8 * super().tolerance(state, scores) + cancelled

    def term_size(self, rows: int) -> float:
        """The size of the terms that cancel in a score, if a score can be far smaller than them."""
        return 0


def log_mean_exp(values: Array) -> Array:
    """A soft maximum down the first axis."""
    largest = values.max(axis=0)
    return largest + jnp.log(jnp.exp(values - largest).mean(axis=0))
