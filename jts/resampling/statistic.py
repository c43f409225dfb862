"""The protocol between the engine and a statistic.

Relabelling does not change the pooled sample. So a statistic does what ignores labels once, in
`prepare`, and then scores a whole batch of labellings in `evaluate`.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jts.inputs.pool import pool_samples
from jts.inputs.samples import Sample, SampleLike, read_samples
from jts.numerics.frozen import Frozen
from jts.numerics.keys import check_key, split_key
from jts.numerics.ties import at_least_first, rounding_error
from jts.resampling.designs import Design
from jts.resampling.hold_out import hold_out
from jts.resampling.labellings import Grouping, shuffled_rows


@dataclass(frozen=True)
class Layout:
    """What is known of a test before any value is read."""

    n: int
    m: int
    row_shape: tuple[int, ...]
    paired: bool = False  # pooled rows i and i + n are partners
    fixed_sizes: bool = True  # every labelling calls exactly n rows x

    @classmethod
    def of(cls, x: Sample, y: Sample) -> "Layout":
        return cls(len(x), len(y), x.row_shape)

    @property
    def rows(self) -> int:
        return self.n + self.m

    @property
    def columns(self) -> int:
        return math.prod(self.row_shape)

    def require_rows(self, statistic: "Statistic", least: int) -> None:
        if min(self.n, self.m) < least:
            raise ValueError(
                f"{statistic.name} needs at least {least} rows in each sample, not {self.n} and "
                f"{self.m}. DDKS() takes samples of any size."
            )

    def limit(self, statistic: "Statistic", size: str, most: int, instead: str) -> None:
        """Refuses more than `most` "rows" or "columns", and says what to use `instead`."""
        if getattr(self, size) > most:
            raise ValueError(
                f"{statistic.name} takes at most {most:,} {size}"
                f"{' in all' * (size == 'rows')}, not {getattr(self, size):,}. Use {instead}."
            )


class Statistic(Frozen):
    """A measure of how far apart two samples are. Subclass it and write `evaluate`.

    A subclass is a frozen dataclass and a pytree. Its fields are leaves unless marked `static`.

    >>> import jax, jts
    >>> class MeanGap(jts.Statistic):
    ...     def evaluate(self, state, labels):
    ...         return abs(state @ jts.contrast(labels))
    >>> float(MeanGap()([1, 3], [6, 8]))
    5.0
    """

    reads: ClassVar[Any] = "values"
    """The form in which `prepare` gets the rows: "values", "centred", "ranks", or a tuple."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def random(self) -> bool:
        """Whether it uses the key or the order of the rows. If so, calling it takes a key."""
        return False

    def bind(self, layout: Layout) -> "Statistic":
        """The statistic to run at these sizes. The place to pick settings, or to refuse."""
        return self

    def max_batch(self, layout: Layout, budget: int) -> int:
        """The most labellings that `evaluate` should get at once, given `budget` bytes."""
        return budget // (16 * layout.rows)

    def prepare(self, key: Array, pooled: Any) -> Any:
        """Does the work that ignores labels, on the shuffled rows, and returns any pytree."""
        return pooled

    def evaluate(self, state: Any, labels: Array) -> Any:
        """Scores labellings, given as bool (N, batch), true for x. Returns (batch, ...) values."""
        raise NotImplementedError(f"{self.name} must define evaluate(state, labels).")

    def finish(self, state: Any, values: Any) -> Array:
        """Turns the values of all labellings into one score each, treating them all alike."""
        return values

    def tolerance(self, state: Any, scores: Array) -> Any:
        """The rounding error of each score. Scores this close to the observed one are ties."""
        return rounding_error(scores)

    def reaches_observed(self, state: Any, values: Any, scores: Array) -> Array:
        """Which labellings are at least as extreme as the first. NaN counts as extreme."""
        return at_least_first(scores, self.tolerance(state, scores))

    @property
    def part_names(self) -> tuple[str, ...]:
        return ()

    def part_pvalues(self, state: Any, values: Any) -> Array | None:
        """One for each of `part_names`, for a statistic that has parts."""
        return None

    def __call__(self, x: SampleLike, y: SampleLike, *, key: Array | None = None) -> Array:
        """The value on x, (n, ...), and y, (m, ...). With a test's key, it is that test's value."""
        samples = read_samples({"x": x, "y": y})
        layout = Layout.of(*samples)
        bound = self.bind(layout)
        if key is None and bound.random:
            raise TypeError(f"{self.name} is random: call it as statistic(x, y, key=key).")
        pool = pool_samples(samples, bound.reads)
        key = check_key(key) if bound.random else None
        return _value(key, pool.rows, pool.finite, bound, layout)


class Trained(Statistic):
    """A statistic that spends some labelled rows on training, and is tested on the others."""

    @property
    def random(self) -> bool:
        return True

    def training_rows(self, layout: Layout) -> tuple[int, int]:
        """How many rows of x and of y to spend."""
        raise NotImplementedError

    def train(self, key: Array, rows: Any, labels: Array) -> Statistic:
        """Learns from rows and their (k,) labels. Returns the statistic for the other rows."""
        raise NotImplementedError


def set_up(
    key: Array, rows: Any, grouping: Grouping, statistic: Statistic, layout: Layout
) -> tuple[Statistic, Any, Grouping]:
    """Trains if need be, shuffles and prepares. Returns what to test, its state and its rows."""
    keys = split_key(key)

    def take(order: Array) -> Any:
        return jax.tree.map(lambda view: jnp.asarray(view)[order], rows)

    if isinstance(statistic, Trained):
        sizes = statistic.training_rows(layout)
        spent, kept, rest = hold_out(keys["hold out"], grouping, layout.n, sizes)
        statistic = statistic.train(keys["train"], take(spent), grouping.take(spent).labels)
        rows, grouping = take(kept), rest
    order = shuffled_rows(keys["shuffle"], grouping)
    return statistic, statistic.prepare(keys["prepare"], take(order)), grouping.take(order)


@partial(jax.jit, static_argnames="layout")
def _value(
    key: Array | None, rows: Any, finite: Array, statistic: Statistic, layout: Layout
) -> Array:
    grouping = Design().group(layout.n, layout.m)
    if key is None:
        state = statistic.prepare(jax.random.key(0), rows)  # the key goes unused
        labels = jnp.arange(layout.rows) < layout.n
    else:
        statistic, state, grouping = set_up(key, rows, grouping, statistic, layout)
        labels = grouping.labels
    scores = statistic.finish(state, statistic.evaluate(state, labels[:, None]))
    return jnp.where(finite, scores[0], jnp.nan)
