"""The permutation engine: it draws labellings, evaluates them in batches and counts."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

from jts.inputs.pool import pool_samples
from jts.inputs.samples import Sample
from jts.numerics.device import memory_budget
from jts.numerics.frozen import Frozen, check_count, static
from jts.numerics.keys import split_key
from jts.numerics.memory import count_numbers
from jts.numerics.mesh import check_mesh, spread
from jts.numerics.tiles import even_split, map_tiles
from jts.resampling.designs import MAX_PERMUTATIONS, Clusters, Design
from jts.resampling.function import as_statistic
from jts.resampling.labellings import Grouping, arrange_units
from jts.resampling.progress import with_progress
from jts.resampling.result import TestResult, share
from jts.resampling.statistic import Layout, Statistic, Trained, set_up

PROGRESS_STEPS = 20
MAX_KEPT_NUMBERS = 2**28  # over all labellings


@dataclass(frozen=True)
class Schedule:
    """How many labellings there are, and how they are cut into batches."""

    total: int  # the observed one included
    exact: bool
    batch_size: int | None
    mesh: Mesh | None
    progress: bool


class Plan(Frozen):
    """A checked test, ready to enter a compiled call."""

    rows: Any
    finite: Any
    grouping: Grouping
    statistic: Statistic
    layout: Layout = static()
    schedule: Schedule = static()


def plan_test(
    samples: list[Sample],
    statistic: Any,
    *,
    n_permutations: int,
    design: Design | None = None,
    batch_size: int | None = None,
    mesh: Mesh | None = None,
    progress: bool = False,
) -> Plan:
    """Checks the arguments, and does the part of a test that needs concrete values."""
    check_count("n_permutations", n_permutations, most=MAX_PERMUTATIONS)
    if batch_size is not None:
        check_count("batch_size", batch_size)
    check_mesh(mesh)
    design = Design() if design is None else design
    if not isinstance(design, Design):
        raise TypeError(f"design must be Paired(), Strata(...) or Clusters(...), not {design!r}.")

    n, m = map(len, samples)
    grouping = design.group(n, m)
    fixed_sizes = not isinstance(design, Clusters) or design.equal_sizes
    layout = Layout(n, m, samples[0].row_shape, grouping.paired, fixed_sizes)
    bound = as_statistic(statistic).bind(layout)

    n_splits = design.count_splits(n, m)
    if isinstance(bound, Trained):
        spent_x, spent_y = bound.training_rows(layout)
        known = grouping.strata is None and grouping.clusters is None
        n_splits = design.count_splits(n - spent_x, m - spent_y) if known else math.inf
    exact = n_splits <= n_permutations
    total = int(n_splits) if exact else int(n_permutations) + 1

    pool = pool_samples(samples, bound.reads)
    schedule = Schedule(total, exact, batch_size, mesh, bool(progress))
    return Plan(pool.rows, pool.finite, grouping, bound, layout, schedule)


def evaluate_labellings(key: Array, plan: Plan) -> tuple[Statistic, Any, Any]:
    """Returns the statistic under test, its state, and its values with the observed ones first."""
    schedule = plan.schedule
    statistic, state, grouping = set_up(key, plan.rows, plan.grouping, plan.statistic, plan.layout)
    units = arrange_units(grouping, ordered=schedule.exact)

    def evaluate(shared: Any, indices: Array) -> Any:
        key, statistic, state, units, observed = shared
        if schedule.exact:
            labels = units.enumerate(schedule.total, indices)
        else:
            labels = jnp.where(indices == 0, observed[:, None], units.draw(key, indices))
        values = statistic.evaluate(state, labels)
        _check_values(statistic, values, len(indices), schedule.total)
        return values

    shared = (split_key(key)["labellings"], statistic, state, units, grouping.labels)
    if schedule.batch_size is None:
        fitting = statistic.max_batch(plan.layout, memory_budget())
        schedule = replace(schedule, batch_size=min(fitting, units.max_batch(memory_budget())))
    return statistic, state, map_indices(evaluate, shared, schedule)


def _check_values(statistic: Statistic, values: Any, batch: int, total: int) -> None:
    hint = f"{statistic.name}.evaluate must return one value for each column of labels."
    chex.assert_tree_shape_prefix(values, (batch,), custom_message=hint)
    each = count_numbers(values) // batch
    if each * total > MAX_KEPT_NUMBERS:
        raise ValueError(
            f"{statistic.name} keeps {each:,} numbers for each labelling, so n_permutations must "
            f"be below {MAX_KEPT_NUMBERS // each:,}, not {total - 1:,}."
        )


def map_indices(function: Callable[[Any, Array], Any], shared: Any, schedule: Schedule) -> Any:
    """Calls function(shared, indices) on batches that cover the schedule, and joins the results."""
    each_device = math.ceil(schedule.total / (schedule.mesh.size if schedule.mesh else 1))
    largest = schedule.batch_size or 1
    if schedule.progress:
        largest = min(largest, max(32, schedule.total // PROGRESS_STEPS))
        function = with_progress(function, schedule.total)

    def in_batches(shared: Any, indices: Array) -> Any:
        return map_tiles(partial(function, shared), indices, even_split(each_device, largest))

    return spread(in_batches, shared, schedule.total, schedule.mesh)


def each_index(function: Callable[[Any, Array], Array]) -> Callable[[Any, Array], Array]:
    """Lifts a function of one index to a batch. A batch of one is spared the cost of `vmap`."""

    def on_batch(shared: Any, indices: Array) -> Array:
        if len(indices) == 1:
            return function(shared, indices[0])[None]
        return jax.vmap(function, (None, 0))(shared, indices)

    return on_batch


def count_extremes(
    observed_first: Array, extreme: Array, finite: Array, name: str, exact: bool = False
) -> TestResult:
    """The result, from every labelling's score and whether it reaches the observed one."""
    scores = jnp.where(finite, observed_first, jnp.nan)
    pvalue = jnp.where(jnp.isnan(scores[0]), jnp.nan, share(extreme.sum(), len(scores)))
    return TestResult(scores[0], pvalue, scores if exact else scores[1:], name, exact)


@jax.jit
def run_test(key: Array, plan: Plan) -> TestResult:
    """The whole test, as one compiled call."""
    statistic, state, values = evaluate_labellings(key, plan)
    scores = statistic.finish(state, values)
    if jnp.shape(scores) != (plan.schedule.total,):
        raise ValueError(
            f"{statistic.name} must give one score for each of {plan.schedule.total} labellings, "
            f"not shape {jnp.shape(scores)}. Check its evaluate and finish."
        )
    extreme = statistic.reaches_observed(state, values, scores)
    result = count_extremes(scores, extreme, plan.finite, plan.statistic.name, plan.schedule.exact)
    parts = statistic.part_pvalues(state, values)
    parts = None if parts is None else jnp.where(plan.finite, parts, jnp.nan)
    return replace(result, part_names=statistic.part_names, part_pvalues=parts)
