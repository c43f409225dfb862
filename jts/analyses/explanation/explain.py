"""From a rejection to an answer."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jts.analyses.explanation.findings import Findings, State
from jts.analyses.explanation.margins import Margins, margins_of
from jts.analyses.explanation.pairs import Correlated
from jts.analyses.explanation.region import find_region
from jts.analyses.explanation.result import LEVEL, Explanation, Region
from jts.analyses.explanation.rows import level_scores, row_scores
from jts.inputs.notes import notes_on
from jts.inputs.samples import Sample, SampleLike, read_samples
from jts.inputs.weights import WeightsLike, weigh
from jts.numerics.device import beside_the_data
from jts.numerics.frozen import is_traced
from jts.numerics.programs import trimmed
from jts.resampling.blocks import warn_of_series
from jts.resampling.designs import Design, Paired, fit_design
from jts.resampling.engine import Measured, relabelling
from jts.resampling.features import TIE
from jts.resampling.jobs import run
from jts.resampling.labellings import Labellings
from jts.resampling.reductions import single_step, step_down

REPORTED_PAIRS = 100
REGION_COLUMNS = 8  # the candidates for its bounds


@beside_the_data
def explain(
    key: Array,
    x: SampleLike,
    y: SampleLike,
    *,
    n_permutations: int = 999,
    design: Design | None = None,
    x_weights: WeightsLike = None,
    y_weights: WeightsLike = None,
) -> Explanation:
    """Says where x and y differ: in which columns, pairs and relations, and in which rows.

    A column is scored for shift, spread, shape, ties, outliers, gaps and levels. A pair is scored
    by the change in its rank correlation, and a relation by how well the rest of a row predicts a
    column. Relations are left out beyond 64 columns, and pairs beyond 512. A labelling costs
    N d^2 / 2.

    The three families are each adjusted by max-T on shared permutations, and hold their level
    exactly if the samples do not differ. The columns' still do if the unchanged columns have the
    same joint law in both samples. Otherwise the levels are approximate.

    Westfall and Young, "Resampling-Based Multiple Testing" (1993).

    >>> import jax, jts
    >>> x, y = jax.random.normal(jax.random.key(1), (2, 60, 3))
    >>> jts.explain(jax.random.key(0), x, y.at[:, 2].add(2)).changed()
    [2]
    """
    samples = weigh(read_samples({"x": x, "y": y}), x_weights, y_weights)
    fitted = fit_design(design, samples)
    options: Any = {"n_permutations": n_permutations, "design": fitted}
    found = run(relabelling(key, samples, Findings(), _conclude, **options))
    first, (n, m) = samples[0], map(len, samples)
    names = first.names or found.columns
    region = found.region.updated(
        lower=_values_at(samples, found.region.lower, -np.inf),
        upper=_values_at(samples, found.region.upper, np.inf),
        columns=names,
        time_types=first.time_types,
        levels=first.levels,
    )
    doubts = () if design else warn_of_series(samples, found.pvalues)
    return found.updated(
        columns=names,
        region=region,
        x_scores=trimmed(found.x_scores, slice(n)),
        y_scores=trimmed(found.x_scores, slice(n, n + m)),
        data=[(sample.blocks, sample.gaps) for sample in samples],
        categories=first.categories,
        weights=None if first.weights is None else tuple(sample.weights for sample in samples),
        approximate=fitted.approximate or first.weights is not None,
        block_length=fitted.block_length,
        paired=isinstance(fitted, Paired),
        remarks=notes_on(samples) + fitted.notes + doubts,
    )


def _values_at(samples: list[Sample], rows: Any, unbounded: float) -> Any:
    """Each column's value in its own pooled row. Concrete values keep their precision."""
    xp: Any = jnp if is_traced(rows) else np
    rows, n = xp.asarray(rows), len(samples[0])

    def within(sample: Sample, rows: Any) -> Any:
        by_block = xp.split(xp.clip(rows, 0, len(sample) - 1), len(sample.blocks))
        blocks = zip(map(xp.asarray, sample.blocks), by_block, strict=True)
        return xp.hstack([block[own, np.arange(len(own))].astype(float) for block, own in blocks])

    values = xp.where(rows < n, within(samples[0], rows), within(samples[1], rows - n))
    return xp.where(rows < 0, unbounded, values)


def _conclude(measured: Measured) -> Explanation:
    """All rows' scores come back in `x_scores`, and the region's bounds as row numbers."""
    ready, used = measured.prepared, measured.used
    findings: Any = ready.statistic
    state, observed, d = ready.state, ready.sampler.observed(), findings.width
    by_column, by_relation, largest_pair = measured.values
    (pvalues, ranking), (joint, _) = (
        _adjusted(scores, used) for scores in (by_column, by_relation)
    )
    joint = joint if len(joint) else jnp.full(d + 1, jnp.nan)
    margins = margins_of(state.columns, state.cells, observed)
    pairs, pair_pvalues, correlations = _pairs(
        state, observed, margins, pvalues, largest_pair, used
    )

    scores = row_scores(findings, state, observed, pairs)
    for j in findings.categories:
        cell = state.partitions[list(findings.fine_columns).index(j)]
        scores += (pvalues[j] <= LEVEL) * level_scores(cell, observed)
    found = Explanation(
        columns=tuple(range(d)),
        pvalues=pvalues,
        ranking=ranking,
        effect_sizes=margins.distances,
        shifts=margins.shifts,
        spread_ratios=margins.spread_ratios,
        gap_rates=margins.gap_rates,
        pair_indices=pairs,
        pair_pvalues=pair_pvalues,
        pair_correlations=correlations,
        relation_pvalues=joint[:d],
        relation_evidence=by_relation[0, :d] if state.laws else jnp.zeros(d),
        miscalibrated=state.laws.culprit(observed) if state.laws else jnp.zeros(d, bool),
        clump_pvalue=joint[d],
        region=_region(state, observed, ready.order, ranking, pvalues, pairs, pair_pvalues),
        x_scores=jnp.zeros_like(scores).at[ready.order].add(scores * observed.present),
        y_scores=None,
    )

    def unless_valid(field: Array) -> Array:
        floating = jnp.issubdtype(field.dtype, jnp.floating)
        return jnp.where(measured.valid, field, jnp.nan) if floating else field

    return jax.tree.map(unless_valid, found)


def _adjusted(scores: Array, used: Any) -> tuple[Array, Array]:
    """The step-down p-values of (labellings, hypotheses) scores, and their order."""
    ranking = jnp.argsort(-scores[0])
    errors = TIE * jnp.maximum(jnp.abs(scores[0, ranking]), 1)
    pvalues = step_down(scores[:, ranking], errors, used)
    return pvalues.at[ranking].set(pvalues), ranking


def _pairs(
    state: State, observed: Labellings, margins: Margins, pvalues: Array, largest: Any, used: Any
) -> tuple[Array, Array, Array]:
    """The leading pairs, their p-values and their correlations.

    Pooled ranks make the labellings alike, but a changed column bends them. Ranks within each
    sample ignore such a change. So a pair counts only as far as it has changed in both.
    """
    if state.correlated is None:
        return jnp.zeros((0, 2), jnp.int32), jnp.zeros(0), jnp.zeros((0, 2))
    by_pooled, _ = state.correlated.observed_changes(observed)
    by_own, correlations = Correlated.of(
        margins.own_normal, observed.shares, observed.count
    ).observed_changes(observed)
    # No ranks undo a change in ties, which weaken a correlation by themselves.
    comparable = ~(margins.tied & (pvalues <= LEVEL))
    z = jnp.minimum(jnp.minimum(by_pooled, by_own), largest[0]) * comparable * comparable[:, None]
    every = np.transpose(np.triu_indices(len(z), 1)).astype(np.int32)
    # If later slices fuse into a top_k, XLA falls back on sorting every pair.
    z, places = jax.lax.optimization_barrier(
        jax.lax.top_k(z[*every.T], min(REPORTED_PAIRS, len(every)))
    )
    pairs = jnp.asarray(every)[places]
    return (
        pairs,
        single_step(largest, z, 10 * TIE * jnp.maximum(z, 1), used),
        correlations[:, *pairs.T].T,
    )


def _region(
    state: State,
    observed: Labellings,
    order: Array,
    ranking: Array,
    pvalues: Array,
    pairs: Array,
    pair_pvalues: Array,
) -> Region:
    """Bounds on unchanged columns would only fit noise, so there are none."""
    least = pvalues.at[pairs].min(pair_pvalues[:, None] * 1.0 - 1e-7)
    least = jnp.where(state.columns.is_category, 1, least)
    chosen = ranking[jnp.argsort(least[ranking])[:REGION_COLUMNS]]
    chosen = chosen[jnp.lexsort((chosen, least[chosen]))]
    columns, cells = jax.tree.map(lambda field: field[..., chosen], (state.columns, state.cells))
    lower, upper, inside = find_region(
        columns.uniform(cells), cells.gaps, least[chosen] <= LEVEL, observed
    )
    none = jnp.full(len(least), -1)
    lower, upper = (
        none.at[chosen].set(jnp.where(rows < 0, -1, order[rows])) for rows in (lower, upper)
    )
    amounts = observed.amounts()
    return Region(lower, upper, *(amounts.sum(axis=0, where=inside[:, None]) / amounts.sum(axis=0)))
