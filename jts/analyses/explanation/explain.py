"""From a rejection to an answer."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jts.analyses.explanation import scores
from jts.analyses.explanation.region import find_region
from jts.analyses.explanation.result import LEVEL, Explanation, Region
from jts.inputs.pool import pool_samples
from jts.inputs.samples import Sample, SampleLike, read_samples
from jts.numerics.frozen import is_traced
from jts.numerics.keys import check_key
from jts.numerics.scaling import standardise
from jts.resampling.designs import Design
from jts.resampling.engine import Plan, evaluate_labellings, plan_test
from jts.statistics.classical.marginal_ks import MarginalKS


def explain(
    key: Array,
    x: SampleLike,
    y: SampleLike,
    *,
    n_permutations: int = 999,
    design: Design | None = None,
) -> Explanation:
    """Says where x and y differ: in which columns and pairs, in which region, and in which rows.

    A column is scored for shift, spread and shape from its ranks. A pair is scored by the change
    in its correlation, taken within each relabelled sample, so that a changed column does not pass
    for a changed dependency. Pairs are left out beyond 512 columns. A labelling costs N d^2 / 2.

    Columns and pairs are two families, each adjusted by step-down max-T on shared permutations.
    The columns' p-values hold the family-wise level exactly if the unchanged columns have the same
    joint law in both samples, and otherwise approximately. So do the pairs'; but a pair whose
    correlation is unchanged while one of its columns changed is always the approximate case.

    Westfall and Young, "Resampling-Based Multiple Testing" (1993).

    >>> import jax, jts
    >>> x, y = jax.random.normal(jax.random.key(1), (2, 200, 5))
    >>> jts.explain(jax.random.key(0), x, y.at[:, 3].add(1)).changed()
    [3]
    """
    key, samples = check_key(key), read_samples({"x": x, "y": y})
    plan = plan_test(
        samples, scores.ColumnsAndPairs(), n_permutations=n_permutations, design=design
    )
    found = _explain(key, plan, pool_samples(samples, "centred").rows)
    names = samples[0].names or found.columns
    region = replace(
        found.region,
        lower=_values_at(samples, found.region.lower, -np.inf),
        upper=_values_at(samples, found.region.upper, np.inf),
        columns=names,
        time_types=samples[0].time_types,
    )
    return replace(found, columns=names, region=region)


def _values_at(samples: list[Sample], rows: Any, unbounded: float) -> Any:
    """Each column's value in its own pooled row. Concrete values keep their precision."""
    xp: Any = jnp if is_traced(rows) else np
    rows, n = xp.asarray(rows), len(samples[0])
    in_x, in_y = (
        xp.hstack(sample.blocks)[xp.clip(rows - start, 0, len(sample) - 1), xp.arange(len(rows))]
        for sample, start in zip(samples, (0, n), strict=True)
    )
    return xp.where(rows < 0, unbounded, xp.where(rows < n, in_x, in_y).astype(float))


@jax.jit
def _explain(key: Array, plan: Plan, centred: Array) -> Explanation:
    """The region's bounds come back as row numbers, to be looked up in the user's own values."""
    n, d, in_x = plan.layout.n, plan.layout.columns, plan.grouping.labels
    _, _, (by_column, by_pair, pair_numbers) = evaluate_labellings(key, plan)
    ranking = jnp.argsort(-by_column[0])
    pvalues = scores.step_down(by_column[:, ranking])[jnp.argsort(ranking)]
    leading = pair_numbers[0, : scores.REPORTED_PAIRS]
    pair_indices = jnp.asarray(np.transpose(scores.pair_columns(d)))[leading]

    statistic = scores.ColumnsAndPairs()
    state = statistic.prepare(key, plan.rows)
    observed = statistic.changes(state, in_x[:, None])
    row_scores = scores.row_scores(state, observed, leading, n)

    # Bounds on unchanged columns would only fit noise, so they are a last resort.
    pair_pvalues = scores.adjust_pairs(by_pair, pair_numbers)
    named = (pvalues <= LEVEL).at[pair_indices].max((pair_pvalues <= LEVEL)[:, None])
    eligible = named | ~named.any()
    leader = pair_indices[0, 0] if len(leading) else ranking[0]
    hint = jnp.where(eligible[leader], leader, ranking[0])
    lower, upper, inside = find_region(state.uniform, in_x, eligible, hint)

    x, y = jnp.split(standardise(centred), [n])
    spread_x, spread_y = x.std(axis=0), y.std(axis=0)
    ks = MarginalKS()
    found = Explanation(
        columns=tuple(range(d)),
        pvalues=pvalues,
        ranking=ranking,
        effect_sizes=ks.by_line(ks.prepare(key, plan.rows), in_x[:, None]).value[:, 0],
        shifts=y.mean(axis=0) - x.mean(axis=0),
        spread_ratios=jnp.where(spread_x == spread_y, 1, spread_y / spread_x),
        pair_indices=pair_indices,
        pair_pvalues=pair_pvalues,
        pair_correlations=observed.correlations[:, leading, 0].T,
        region=Region(lower, upper, inside[:n].mean(), inside[n:].mean(), (), None),
        x_scores=row_scores[:n],
        y_scores=row_scores[n:],
    )

    def unless_finite(field: Array) -> Array:
        floating = jnp.issubdtype(field.dtype, jnp.floating)
        return jnp.where(plan.finite, field, jnp.nan) if floating else field

    return jax.tree.map(unless_finite, found)
