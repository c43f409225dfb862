"""The test after every epoch of one training run."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jts.numerics.frozen import Frozen, static
from jts.numerics.products import matmul
from jts.numerics.ties import at_least_first
from jts.resampling.engine import Plan, count_extremes, evaluate_labellings
from jts.resampling.labellings import contrast
from jts.resampling.statistic import Layout, Statistic, Trained
from jts.statistics.neural.ensemble import Recipe, epoch_scores, fit_ensemble
from jts.statistics.neural.networks import LOSSES
from jts.statistics.neural.witness import ScoreGap


class TrainingCurves(Frozen):
    """Arrays with one entry an epoch, NaN once training has diverged.

    Attributes:
        statistic: the gap in mean scores on the held-out rows.
        quantile: its 1 - alpha quantile over the labellings. The test rejects above it.
        pvalue: valid for an epoch that was fixed beforehand, and not for the best of them.
        train_loss, test_loss: the mean of the two samples' mean losses, on each part of the rows.
    """

    statistic: Array
    quantile: Array
    pvalue: Array
    train_loss: Array
    test_loss: Array


class _EpochGaps(ScoreGap):
    """The gap and the loss of every epoch's witness."""

    train_loss: Array
    loss: str = static()

    def prepare(self, key: Array, pooled: Array) -> Array:
        return epoch_scores(self.ensemble, pooled)

    def evaluate(self, state: Array, labels: Array) -> Any:
        return super().evaluate(state, labels), _mean_loss(self.loss, state, labels).T


class _EveryEpoch(Trained):
    recipe: Recipe
    spent: tuple[int, int] = static()

    def training_rows(self, layout: Layout) -> tuple[int, int]:
        return self.spent

    def train(self, key: Array, rows: Array, labels: Array) -> Statistic:
        history = fit_ensemble(key, self.recipe, rows, labels, every_epoch=True)
        train_loss = _mean_loss(self.recipe.loss, epoch_scores(history, rows), labels)
        return _EpochGaps(history, train_loss, self.recipe.loss)


def _mean_loss(name: str, scores: Array, labels: Array) -> Array:
    weights = contrast(labels, scores.dtype)
    over_x = matmul(LOSSES[name](scores), jnp.maximum(weights, 0))
    return (over_x + matmul(LOSSES[name](-scores), jnp.maximum(-weights, 0))) / 2


@partial(jax.jit, static_argnames="spent")
def run_curves(
    key: Array, plan: Plan, recipe: Recipe, spent: tuple[int, int], alpha: Array
) -> TrainingCurves:
    """Trains as the planned test would, and tests each epoch against the same labellings."""
    plan = replace(plan, statistic=_EveryEpoch(recipe, spent))
    tested, scores, (gaps, losses) = evaluate_labellings(key, plan)
    assert isinstance(tested, _EpochGaps)
    count = partial(count_extremes, finite=plan.finite, name=tested.name)
    extreme = at_least_first(gaps.T, tested.tolerance(scores, gaps)[:, None])
    tests = jax.vmap(count)(gaps.T, extreme)
    allowed_above = jnp.floor(alpha * len(gaps) + 1e-4).astype(int)
    quantile = jnp.sort(gaps, axis=0, descending=True)[allowed_above]
    curves = TrainingCurves(tests.statistic, quantile, tests.pvalue, tested.train_loss, losses[0])
    return jax.tree.map(lambda curve: jnp.where(plan.finite, curve, jnp.nan), curves)
