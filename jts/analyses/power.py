"""How often a test rejects on a problem, and how many rows it needs."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh
from scipy.special import betaincinv

from jts.inputs.samples import read_samples
from jts.numerics.device import cache_sized, memory_budget
from jts.numerics.frozen import Frozen, check_between, check_count, is_traced, static
from jts.numerics.keys import check_key
from jts.numerics.memory import working_bytes
from jts.numerics.mesh import check_mesh
from jts.resampling.designs import Design
from jts.resampling.engine import Plan, Schedule, each_index, map_indices, plan_test, run_test
from jts.resampling.function import StatisticLike, as_pytree, as_statistic
from jts.resampling.result import is_concrete, show

ProblemLike = Callable[[Array, int], tuple[Any, Any]]

CPU_LANES, CPU_LABELS = 4, 2**18  # small trials side by side; a large one fills the cache itself
CONFIDENCE = 0.95
SIZE_PRECISION = 0.05


class PowerResult(Frozen):
    """A power study.

    Attributes:
        power: the share of trials with p <= alpha. A NaN p-value is no rejection.
        interval: its exact (Clopper-Pearson) 95% interval, as (low, high).
        pvalues: one for each trial.
        n: the rows in each sample.
    """

    power: Array
    interval: tuple[Array, Array]
    pvalues: Array
    n: int = static()

    def __repr__(self) -> str:
        if not is_concrete(self.power):
            return f"PowerResult(power={self.power!r})"
        failed = int(np.isnan(self.pvalues).sum())
        return (
            f"power {show(self.power)} (95% interval {' to '.join(map(show, self.interval))}) "
            f"at n = {self.n:,}, over {self.pvalues.shape[-1]:,} trials"
            + f"; {failed} gave NaN"
            * bool(failed)
        )


class SampleSize(Frozen):
    """The rows needed in each sample, `n`, and the study at each size tried, smallest first."""

    n: int = static()
    studies: tuple[PowerResult, ...]

    def __index__(self) -> int:
        return self.n


def power(
    key: Array,
    problem: ProblemLike,
    statistic: StatisticLike,
    n: int,
    *,
    n_trials: int = 1000,
    alpha: float = 0.05,
    n_permutations: int = 199,
    design: Design | None = None,
    mesh: Mesh | None = None,
    progress: bool = False,
) -> PowerResult:
    """Tests `n_trials` fresh data sets from `problem(key, n)`, in one compiled call.

    Memory does not grow with `n_trials`. Trial i depends on the key and i alone, so two statistics
    given one key see the same data. A `mesh` spreads the trials over its devices.

    >>> import jax, jts
    >>> study = jts.power(jax.random.key(0), jts.problems.GVM(), jts.DDKS(), 50, n_trials=100)
    >>> study
    power 1 (95% interval 0.9638 to 1) at n = 50, over 100 trials
    """
    check_count("n", n)
    check_count("n_trials", n_trials)
    check_count("n_permutations", n_permutations)
    check_between("alpha", alpha, 0, 1)
    check_mesh(mesh)
    if not is_traced(alpha) and alpha * (1 + n_permutations) < 1 - 1e-9:
        raise ValueError(
            f"With n_permutations={n_permutations}, no p-value reaches alpha={alpha}. "
            f"Use at least {math.ceil(1 / alpha) - 1}."
        )
    problem = as_pytree(problem, "problem", "jts.problems.GVM(), or a function of (key, n)")
    schedule = Schedule(n_trials, False, None, mesh, bool(progress))
    key, statistic = check_key(key), as_statistic(statistic)
    return _power(key, problem, statistic, design, alpha, n, n_permutations, schedule)


@partial(jax.jit, static_argnames=("n", "n_permutations", "schedule"))
def _power(
    key: Array,
    problem: ProblemLike,
    statistic: Any,
    design: Design | None,
    alpha: Array,
    n: int,
    n_permutations: int,
    schedule: Schedule,
) -> PowerResult:
    def plan(shared: Any, data_key: Array) -> Plan:
        _, problem, statistic, design = shared
        samples = read_samples(dict(zip("xy", problem(data_key, n), strict=True)))
        return plan_test(samples, statistic, n_permutations=n_permutations, design=design)

    def trial(shared: Any, index: Array) -> Array:
        data_key, test_key = jax.random.split(jax.random.fold_in(shared[0], index))
        return run_test(test_key, plan(shared, data_key)).pvalue

    shared = (key, problem, statistic, design)
    one = jax.eval_shape(plan, shared, key)
    budget, labellings = memory_budget(), one.schedule.total
    fitting = min(
        one.statistic.max_batch(one.layout, budget // 4) // labellings,
        budget // working_bytes(run_test, key, one),
    )
    cpu_lanes = min(CPU_LANES, CPU_LABELS // (one.layout.rows * labellings))
    schedule = replace(schedule, batch_size=cache_sized(fitting, cpu_lanes))
    pvalues = map_indices(each_index(trial), shared, schedule)

    rejections = (pvalues <= alpha).sum()
    low = _lower_limits(schedule.total)
    interval = (jnp.asarray(low)[rejections], jnp.asarray(1 - low[::-1])[rejections])
    return PowerResult(rejections / schedule.total, interval, pvalues, n)


def _lower_limits(trials: int) -> np.ndarray:
    """The interval's lower end, for each possible number of rejections."""
    hits = np.arange(1, trials + 1)
    return np.append(0.0, betaincinv(hits, trials - hits + 1, (1 - CONFIDENCE) / 2))


def min_sample_size(
    key: Array,
    problem: ProblemLike,
    statistic: StatisticLike,
    target: float = 0.8,
    *,
    n_trials: int = 400,
    alpha: float = 0.05,
    n_permutations: int = 199,
    bounds: tuple[int, int] = (5, 5000),
    mesh: Mesh | None = None,
) -> SampleSize:
    """The rows in each sample, within `bounds`, at which the power reaches `target`.

    It doubles n, then bisects until n is known to 5%. Every size is a program of its own, so this
    search is the one function that cannot run under `jit`. With 400 trials, noise in the power
    moves the answer by about 7%.

    >>> import jax, jts
    >>> far = jts.problems.GVM(shift=9)
    >>> jts.min_sample_size(jax.random.key(0), far, jts.Hotelling(), n_trials=20).n
    5
    """
    check_between("target", target, alpha, 1)
    check_count("the lower bound", bounds[0])
    check_count("the upper bound", bounds[1], bounds[0])
    studies: dict[int, PowerResult] = {}

    def reaches(n: int) -> bool:
        studies[n] = power(
            key, problem, statistic, n,
            n_trials=n_trials, alpha=alpha, n_permutations=n_permutations, mesh=mesh,
        )  # fmt: skip
        return bool(studies[n].power >= target)

    too_few, enough = bounds[0] - 1, bounds[0]
    while not reaches(enough):
        if enough == bounds[1]:
            raise ValueError(
                f"The power is only {studies[enough].power:.2f} at {enough:,} rows, short of "
                f"{target}. Raise the upper bound, or use a statistic that sees this difference."
            )
        too_few, enough = enough, min(2 * enough, bounds[1])
    while enough - too_few > max(1, SIZE_PRECISION * enough):
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if reaches(middle) else (middle, enough)
    return SampleSize(enough, tuple(studies[n] for n in sorted(studies)))
