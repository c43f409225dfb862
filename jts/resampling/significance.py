"""Results whose p-value may lie far below 1 / n_permutations."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from jts.numerics.frozen import static
from jts.resampling.noted import Noted
from jts.resampling.result import WHY_INVALID, describe_rows, is_concrete, show

NEWTON_STEPS = 4
WHY_STALLED = (
    "The search found no way from random labellings up to the observed score, so the p-value is "
    "only an upper bound. That happens with a statistic that takes few values, or a tiny sample."
)


class Significance(Noted):
    """A statistic and its p-value, as `ddks_significance` and `significance` return them.

    Attributes:
        statistic: the observed value.
        pvalue: it stops at the smallest normal float.
        log_pvalue: its natural logarithm, which goes on from there.
        method: how it was found.
        name: the statistic's name.
    """

    statistic: Array
    pvalue: Array
    log_pvalue: Array
    method: str = static()
    name: str = static(default="statistic")

    @property
    def sigma(self) -> Array:
        """The p-value as a one-sided Gaussian significance; 0 where p is above one half."""
        if is_concrete(self.log_pvalue):  # on the host, it compiles nothing
            return jax.device_put(np.maximum(-special.ndtri_exp(np.asarray(self.log_pvalue)), 0))
        logs = jnp.minimum(self.log_pvalue, math.log(0.5))
        z = jnp.sqrt(2 * (math.log(0.5) - logs))
        for _ in range(NEWTON_STEPS):  # on log P(Z > z), with a close bound for its slope
            z += (jax.scipy.special.log_ndtr(-z) - logs) * 2 / (z + jnp.sqrt(z**2 + 8 / math.pi))
        return jnp.where(jnp.isneginf(logs), jnp.inf, jnp.where(logs >= math.log(0.5), 0, z))

    def __repr__(self) -> str:
        if not is_concrete(self.pvalue):
            return f"Significance(pvalue={self.pvalue!r})"
        return (
            f"{self.name} {show(self.statistic)}, p-value {show(self.pvalue)} "
            f"(log {show(self.log_pvalue)}, {show(self.sigma)} sigma; {self.method})"
        )


class PermutationSignificance(Significance):
    """The `Significance` that `significance` finds by relabelling.

    Attributes:
        interval: (2,), 95% for the p-value that endless permutations would give.
        n_labellings: how many labellings were evaluated.
        estimated: whether p comes from splitting. Otherwise it is a count, and exactly valid.
        at_floor: whether the search ended short of the observed score, so that p is an upper bound.
        exact, alternative, approximate, block_length, sizes, notes: as in a `TestResult`.
    """

    interval: Any = None
    n_labellings: Any = None
    estimated: Any = None
    at_floor: Any = None
    exact: bool = static(default=False)
    alternative: str = static(default="greater")
    approximate: bool = static(default=False)
    block_length: Any = None
    sizes: tuple[Any, ...] = ()
    names: tuple[str, ...] = static(default=("x", "y"))
    row_shape: tuple[int, ...] = static(default=())
    why_nan: str = static(default="")
    valid: Any = True
    stalled: Any = False

    _unlisted = ("stalled",)

    @property
    def notes(self) -> tuple[str, ...]:
        if not is_concrete(self.pvalue):
            return self.remarks
        if np.isnan(self.pvalue).any():
            return (*self.remarks, self.why_nan if np.all(self.valid) else WHY_INVALID)
        return (*self.remarks, *[WHY_STALLED] * bool(np.any(self.stalled)))

    def __repr__(self) -> str:
        if not is_concrete(self.pvalue) or self.pvalue.ndim:
            return f"Significance({self.name}, pvalue={self.pvalue!r})"
        low, high = np.asarray(self.interval)
        pvalue, sigma = f"{math.exp(self.log_pvalue):.3g}", f"{float(self.sigma):.2f}"
        if self.at_floor:
            pvalue, sigma = f"at most {pvalue}", f"at least {sigma}"
        elif low < high:
            pvalue += f" (95% interval {low:.2g} to {high:.2g})"
        how = "all splits" if self.exact else "p is counted"
        lines = [
            f"{self.name} significance"
            + f" ({self.alternative})" * (self.alternative != "greater"),
            f"  rows        {describe_rows(self.sizes, self.row_shape, self.names)}",
            f"  statistic   {show(self.statistic)}",
            f"  p-value     {pvalue}",
            f"  sigma       {sigma}",
            f"  labellings  {int(self.n_labellings):,} "
            f"({'p is estimated by splitting' if self.estimated else how})",
        ]
        return self._with_notes(lines)
