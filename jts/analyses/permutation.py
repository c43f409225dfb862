"""The permutation test, as users call it."""

from jax import Array
from jax.sharding import Mesh

from jts.inputs.samples import SampleLike, read_samples
from jts.numerics.keys import check_key
from jts.resampling.designs import Design
from jts.resampling.engine import plan_test, run_test
from jts.resampling.function import StatisticLike
from jts.resampling.result import TestResult
from jts.statistics.default.statistic import Omnibus

DEFAULT_STATISTIC = Omnibus()


def permutation_test(
    key: Array,
    x: SampleLike,
    y: SampleLike,
    statistic: StatisticLike = DEFAULT_STATISTIC,
    *,
    n_permutations: int = 999,
    design: Design | None = None,
    batch_size: int | None = None,
    mesh: Mesh | None = None,
    progress: bool = False,
) -> TestResult:
    """Tests whether x and y come from one distribution, in one compiled call.

    p = (1 + #{null >= observed}) / (1 + n_permutations). If the rows have no more than
    `n_permutations` splits, all are enumerated and p is the exact share.

    Args:
        key: a JAX key, typed or legacy.
        x, y: samples of shape (n, ...) and (m, ...), or frames with the same column names.
        statistic: a statistic, or any JAX function of (x, y) that grows as they move apart.
        n_permutations: how many random labellings to compare with.
        design: `Paired()`, `Strata(...)` or `Clusters(...)`, if the rows are not independent.
        batch_size: the most labellings to evaluate at once. It changes no labelling.
        mesh: devices to spread the labellings over.
        progress: whether to show a bar. It adds a host callback to the program.

    >>> import jax, jts
    >>> x = jax.random.normal(jax.random.key(1), (50, 3))
    >>> jts.permutation_test(jax.random.key(0), x, x + 9, jts.DDKS(combine="max"))
    DDKS test
      statistic     1
      p-value       0.001 (at its floor: only more permutations could lower it)
      permutations  999
    """
    key = check_key(key)
    plan = plan_test(
        read_samples({"x": x, "y": y}),
        statistic,
        n_permutations=n_permutations,
        design=design,
        batch_size=batch_size,
        mesh=mesh,
        progress=progress,
    )
    return run_test(key, plan)
