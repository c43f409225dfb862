"""What the kernel statistics share: their scale and limits, and their exact and landmark forms."""

from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jts.numerics.checks import check_count
from jts.numerics.frozen import derived, static
from jts.numerics.memory import SHARING_TILES
from jts.numerics.scaling import MEDIAN_ROWS, centre, power_of_two, spaced
from jts.numerics.ties import rounding_error
from jts.resampling.labellings import Labellings
from jts.resampling.pool import Pool
from jts.resampling.statistic import Layout, MassStatistic, Statistic
from jts.statistics.kernel.forms import (
    Forms,
    Span,
    exact_forms,
    exact_spreads,
    landmark_forms,
    span_of,
)

MAX_EXACT_ROWS = 200_000
MAX_LANDMARKS = 4096
FAR = 32  # typical lengths
REACH = 2.0**50  # float32 holds the squares of numbers this far above 1, and this far below


class Points(NamedTuple):
    """The pool's centred rows, in a unit at which their squares neither overflow nor vanish."""

    pool: Pool
    unit: Any = 1
    typical: Any = 1  # the length of a row, in that unit

    @property
    def far(self) -> Array:
        return FAR * self.typical


class KernelState(NamedTuple):
    points: Points
    settings: Any
    span: Span | None
    spreads: Array | None = None  # with event weights; see `Forms.with_noise`
    # Under a design, each kernel's mean and 1 / sd over labellings, and the rounding on that scale.
    null: tuple[Array, Array, Array] | None = None


class KernelStatistic(MassStatistic):
    """A subclass defines `kernel` and `measure`."""

    reads = "centred"
    batching = SHARING_TILES
    gains: ClassVar[Any] = None  # or a method from eigenvalues to the modes' (kernels, filters, L)
    landmarks: int | None = static(default=None, kw_only=True)
    paired: bool = derived(False, fixed=True)

    def __post_init__(self) -> None:
        if self.landmarks is not None:
            check_count("landmarks", self.landmarks, 2, MAX_LANDMARKS)

    @property
    def n_landmarks(self) -> int | None:
        return self.landmarks

    @property
    def random(self) -> bool:
        return self.landmarks is not None

    def points(self, pool: Pool) -> Points:
        columns = centre(pool.rows, pool.count)
        few = jnp.abs(spaced(lax.stop_gradient(columns), pool.count, MEDIAN_ROWS))
        peaks, largest = few.max(axis=1), lax.stop_gradient(jnp.abs(columns).max())
        lengths = jnp.sort(
            peaks * jnp.linalg.norm(few / jnp.where(peaks > 0, peaks, 1)[:, None], axis=1)
        )
        typical = lengths[MEDIAN_ROWS - 1 - (peaks > 0).sum() // 2]
        typical = jnp.where(typical > 0, typical, largest)
        unit = power_of_two(jnp.clip(largest / REACH, typical, typical * REACH))
        # Only a code such as 1e37 among ordinary numbers is out of reach. A logarithm draws it in.
        excess = jnp.log(jnp.maximum(jnp.abs(columns) / REACH / unit, 1))
        scaled = jnp.clip(columns / unit, -REACH, REACH) * (1 + excess)
        return Points(pool.updated(rows=scaled), unit, typical / unit)

    def settings(self, points: Points, count: Any) -> Any:
        """What the kernel takes from the first `count` rows, such as bandwidths."""
        return None

    def kernel(self, state: KernelState, a: Array, b: Array) -> Array:
        raise NotImplementedError

    def bind(self, layout: Layout) -> Statistic:
        if self.n_landmarks is None:
            instead = f"{self.name}(landmarks=256), which is linear"
            layout.limit(self, "rows", MAX_EXACT_ROWS, instead)
        return self.updated(paired=layout.paired)

    def set_up(self, key: Array, pool: Pool) -> KernelState:
        points, landmarks = self.points(pool), self.n_landmarks
        if landmarks is None:
            state = KernelState(points, self.settings(points, pool.count), None)
            if pool.weights is None:
                return state
            given = points.pool.rows, pool.shares.astype(points.pool.rows.dtype), pool.count
            return state._replace(spreads=exact_spreads(partial(self.kernel, state), *given))
        rows = points.pool.rows
        few = points._replace(pool=Pool(rows[:landmarks]))
        chosen = (
            min(landmarks, pool.capacity)
            if pool.real is None
            else jnp.minimum(landmarks, pool.real)
        )
        state = KernelState(points, self.settings(few, chosen), None)
        span = span_of(partial(self.kernel, state), points.pool, landmarks, self.gains)
        return state._replace(span=span, spreads=None if pool.weights is None else span.diagonal)

    def forms(self, state: KernelState, labellings: Labellings) -> Forms:
        kernel, rows = partial(self.kernel, state), state.points.pool.rows
        if state.span is None:
            forms = exact_forms(kernel, rows, labellings, self.paired)
        else:
            forms = landmark_forms(kernel, rows, state.span, labellings)
        return forms if state.spreads is None else forms.with_noise(state.spreads, labellings)

    def tolerance(self, state: KernelState, scores: Array) -> Array:
        # A form is what is left when large terms cancel, and it keeps their rounding.
        cancelled = self.rounding(self.term_size(state), scores.dtype)
        if not self.paired:
            return rounding_error(scores, 64) + cancelled
        # What no swap changes may dwarf the rest, but it is only added at the end.
        return rounding_error(scores - scores.min(), 64) + rounding_error(scores, 1) + cancelled

    def rounding(self, size: Any, dtype: Any) -> Any:
        """What terms of this size leave behind when they cancel."""
        return (2 if self.paired else 32) * jnp.finfo(dtype).eps * size

    def term_size(self, state: KernelState) -> Any:
        """The size of the terms that cancel in a score."""
        raise NotImplementedError


class SoftMaximum(KernelStatistic):
    """log mean exp of several kernels' unbiased forms, each on the scale of its null spread."""

    def scales(self, state: KernelState, forms: Forms, labellings: Labellings) -> Array:
        """What brings each form to that scale under the free design."""
        raise NotImplementedError

    def set_up(self, key: Array, pool: Pool) -> KernelState:
        state = super().set_up(key, pool)
        if pool.pilot is None:
            return state
        forms = self.forms(state, pool.pilot)
        values = forms.unbiased(pool.pilot.sizes(forms.pairs.dtype))
        rounding = self.rounding(forms.diagonal.mean(axis=1, keepdims=True), values.dtype)
        scales = 1 / jnp.maximum(values.std(axis=1, keepdims=True), rounding + 1e-30)
        null = values.mean(axis=1, keepdims=True), scales, (rounding * scales).max()
        return state._replace(null=null)

    def measure(self, state: KernelState, labellings: Labellings) -> Array:
        forms = self.forms(state, labellings)
        values = forms.unbiased(labellings.sizes(forms.pairs.dtype))
        if state.null is None:
            values *= self.scales(state, forms, labellings)
        else:
            values = (values - state.null[0]) * state.null[1]
        largest = values.max(axis=0)
        return largest + jnp.log(jnp.exp(values - largest).mean(axis=0))

    def tolerance(self, state: KernelState, scores: Array) -> Array:
        return super().tolerance(state, scores) + (0 if state.null is None else state.null[2])

    def term_size(self, state: KernelState) -> Any:
        return state.points.pool.count**0.5
