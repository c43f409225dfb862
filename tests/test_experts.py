"""The classifier's experts and their blend, against slow and plain versions."""

import jax
import numpy as np
from scipy import optimize, special
from support import KEY

from jts.statistics.default.columns import SHIFT
from jts.statistics.default.prediction import RIDGE
from jts.statistics.neural.examples import Examples
from jts.statistics.neural.experts import blend, panel, trees
from jts.statistics.neural.experts.view import Viewer


def test_a_tree_asks_the_greedy_questions():
    rng = np.random.default_rng(0)
    lines = rng.normal(size=(9, 200)).astype(np.float32)
    slopes = rng.normal(size=(2, 200)) + (lines[3] > 0) * (lines[5] > 0)
    moments = np.float32([slopes, rng.random((2, 200))])
    chosen, leaves = jax.jit(trees._best_tree)(lines > 0, moments)
    scores = trees._tree_scores(lines, np.asarray(chosen), np.zeros(chosen.shape), leaves)

    for member, (slope, curvature) in enumerate(moments.swapaxes(0, 1)):
        leaf = np.zeros(200, int)
        for _ in range(trees.DEPTH):
            splits = 2 * leaf + (lines > 0)
            sums = np.array([[np.bincount(s, v, 16) for s in splits] for v in (slope, curvature)])
            steps = sums[0] / (sums[1] + trees.PRIOR_ROWS)
            best = (sums[0] * steps).sum(axis=1).argmax()
            leaf = splits[best]
        np.testing.assert_allclose(scores[member], trees.RATE * steps[best][leaf], atol=1e-5)


def test_the_blend_is_a_logistic_regression_with_no_negative_factor():
    rng = np.random.default_rng(0)
    signs = np.resize([1.0, -1.0], 4000)
    scores = rng.normal(np.outer([0.5, 0.3, -0.4], signs))
    scores = np.vstack([scores * [[1], [50], [1]] + 3, np.full(4000, 7)])
    factors, offset = jax.jit(blend.blend)(scores, signs, np.ones(4000), np.zeros(4))

    def loss(given):
        return -special.log_expit(signs * (given[:2] @ scores[:2] + given[2])).sum()

    free = optimize.minimize(loss, np.zeros(3)).x
    np.testing.assert_allclose([*factors[:2], offset], free, rtol=0.03)  # but for the prior
    assert 0 <= factors[2] < 1e-6 and factors[3] == 0


def test_a_view_predicts_new_rows_by_ridge_regression():
    rows = np.random.default_rng(0).normal(size=(140, 3)).astype(np.float32)
    rows[:, 2] = 0.9 * rows[:, 0] + 0.3 * rows[:, 2]

    @jax.jit
    def views(rows):
        viewer, seen = Viewer.fit(KEY, rows[:128], 100, ())
        return seen, viewer(rows[128:]), viewer.predictor.bulk

    seen, new, bulk = jax.device_get(views(rows))
    ranks = (rows[:100] < rows[128:, None]).sum(axis=1)
    np.testing.assert_array_equal(new.ranks, np.minimum(ranks, 99))
    others, fresh = (view.basis[:100, :, :2].reshape(-1, 16) for view in (seen, new))
    ridge = (RIDGE + 0.01) * np.eye(16)
    slopes = np.linalg.solve(others.T @ others + ridge, others.T @ seen.basis[:100, SHIFT, 2])
    expected = new.basis[:, SHIFT, 2] - fresh @ slopes
    np.testing.assert_allclose(new.misses[:, 2] * bulk[2], expected, atol=1e-4)


def test_thinning_keeps_the_scarce_sample_and_the_weighted_means():
    place = np.arange(60_000)
    weights = np.float32((1 + place % 7) * (place < 50_000))
    examples = Examples(np.float32(place % 7), place < 300, weights, real=np.int32(50_000))
    rows, few = jax.device_get(jax.jit(panel._shuffled_few)(KEY, examples))
    assert len(np.unique(rows[: few.count])) == few.count < panel.MOST_ROWS and rows.max() < 50_000
    assert few.labels[: few.count].sum() == 300
    means = [np.average(own.rows, weights=own.weights * ~own.labels) for own in (few, examples)]
    np.testing.assert_allclose(*means, rtol=0.02)
