"""What a test returns."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jts.numerics.device import default_float
from jts.numerics.frozen import Frozen, static

SHOWN_PARTS = 4


class TestResult(Frozen):
    """The outcome of a test: a pytree, with SciPy's field names.

    Attributes:
        statistic: the observed value.
        pvalue: the share of labellings, the observed one included, that are at least as extreme.
        null_distribution: the value on each random labelling, or on every split if `exact`.
        name: the statistic's name.
        exact: whether all splits were enumerated.
    """

    __test__ = False  # not a pytest class

    statistic: Array
    pvalue: Array
    null_distribution: Array
    name: str = static(default="statistic")
    exact: bool = static(default=False)
    part_names: tuple[str, ...] = static(default=())
    part_pvalues: Any = None

    @property
    def evidence(self) -> dict[str, Array]:
        """For a fused statistic, each part's own p-value, not adjusted for the others."""
        if not self.part_names:
            return {}
        return dict(zip(self.part_names, jnp.unstack(self.part_pvalues, axis=-1), strict=True))

    @property
    def n_permutations(self) -> int:
        return self.null_distribution.shape[-1]

    @property
    def at_floor(self) -> Array:
        """Whether no other labelling was as extreme, so that p could not have been smaller."""
        return self.pvalue * (self.n_permutations + (not self.exact)) < 1.5

    def __repr__(self) -> str:
        if not is_concrete(self.pvalue):
            return f"TestResult({self.name}, pvalue={self.pvalue!r})"
        draws = f"all {self.n_permutations:,} splits" if self.exact else f"{self.n_permutations:,}"
        floor = ""
        if np.ndim(self.pvalue) == 0 and self.at_floor:
            more = "more rows" if self.exact else "more permutations"
            floor = f" (at its floor: only {more} could lower it)"
        lines = [
            f"{self.name} test",
            f"  statistic     {show(self.statistic)}",
            f"  p-value       {show(self.pvalue)}{floor}",
            f"  permutations  {draws}",
        ]
        if self.evidence and np.ndim(self.pvalue) == 0:
            parts = sorted(self.evidence.items(), key=lambda part: float(part[1]))[:SHOWN_PARTS]
            lines.append(f"  strongest     {', '.join(f'{k} {show(p)}' for k, p in parts)}")
        return "\n".join(lines)


def is_concrete(value: object) -> bool:
    """Whether this is an array with values to print, not a tracer or a placeholder."""
    return isinstance(value, Array | np.ndarray) and not isinstance(value, jax.core.Tracer)


def show(values: Array) -> str:
    """Four significant digits, and only the ends of a long array."""
    formatter = {"all": lambda value: f"{float(value):.4g}"}
    return np.array2string(np.asarray(values), threshold=8, formatter=formatter)  # type: ignore[arg-type]


def share(count: Array, total: int) -> Array:
    """count / total, never rounded up: float32 would put 1/20 above 0.05, and fail `p <= 0.05`."""
    exact = np.arange(total + 1) / total
    table = exact.astype(default_float())
    return jnp.asarray(np.where(table > exact, np.nextafter(table, table * 0), table))[count]
