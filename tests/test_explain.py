"""`explain`, `pairwise` and the pictures."""

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import reference
from scipy import stats
from support import KEY, holds_level, normal_pair

import jts
import jts.plot
from jts.analyses.explanation.scores import adjust_pairs, step_down
from jts.analyses.pairwise import _test_pair, holm


def explain_many(xs, ys):
    def one(trial):
        return jts.explain(*trial, n_permutations=99)

    return jax.jit(lambda trials: jax.lax.map(one, trials))(
        (jax.random.split(KEY, len(xs)), xs, ys)
    )


def test_two_shifted_columns_of_fifty_are_named_and_nothing_else(optimised):
    xs, ys = np.random.default_rng(0).normal(size=(2, 300, 120, 50))
    ys[..., [7, 31]] += 1
    found = explain_many(xs, ys)
    assert (found.pvalues[:, [7, 31]] <= 0.05).mean() > 0.99
    assert holds_level(np.delete(found.pvalues, [7, 31], axis=1).min(axis=1), cases=2)
    assert holds_level(found.pair_pvalues[:, 0], cases=2)
    assert found.shifts[:, 7].mean() == pytest.approx(1 / 1.25**0.5, abs=0.03)


def test_a_changed_correlation_is_told_from_a_changed_column():
    xs, ys = np.random.default_rng(1).normal(size=(2, 600, 150, 6))
    ys[..., 4] = 0.7 * ys[..., 1] + 0.51**0.5 * ys[..., 4]
    # In the second half the correlation is in both samples, and a column is stretched and moved.
    xs[300:, :, 4] = 0.7 * xs[300:, :, 1] + 0.51**0.5 * xs[300:, :, 4]
    ys[300:, :, 4] = 1.6 * ys[300:, :, 4] + 0.5
    found = explain_many(xs, ys)
    named = (found.pair_indices[:300, 0] == np.array([1, 4])).all(axis=1)
    assert (named & (found.pair_pvalues[:300, 0] <= 0.05)).mean() > 0.98
    assert holds_level(found.pvalues[:300].min(axis=1), cases=2)
    assert holds_level(found.pair_pvalues[300:, 0], cases=2)
    bounded = np.isfinite(found.region.lower[:300]) | np.isfinite(found.region.upper[:300])
    assert bounded[:, [1, 4]].all(axis=1).mean() > 0.8


def test_step_down_equals_its_definition_also_from_the_leading_pairs_alone():
    scores = np.random.default_rng(0).random((60, 300)).round(2) ** 20
    scores[0] = np.sort(scores[0] + np.linspace(0, 0.9, 300) ** 9)[::-1].round(2)
    scores = scores.round(2)
    raw = [(scores[:, j:].max(axis=1) >= scores[0, j]).mean() for j in range(300)]
    expected = np.maximum.accumulate(raw)
    np.testing.assert_allclose(step_down(scores), expected, rtol=1e-6)
    np.testing.assert_allclose(adjust_pairs(*jax.lax.top_k(scores, 101)), expected[:100], rtol=1e-6)


@pytest.fixture(scope="module")
def tables():
    rng = np.random.default_rng(0)

    def table(rows, days):
        return pd.DataFrame({
            "cost ($) to $": rng.normal(size=rows) + 1.7e9,
            "_id": rng.normal(size=rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(days, size=rows), "D"),
            "flat": 0.1,
        })  # fmt: skip

    x, y = table(300, 100), table(250, 50)
    y["cost ($) to $"] += 1
    return x, y, jts.explain(KEY, x, y[y.columns[::-1]])


def test_the_region_effects_and_scores_are_in_the_users_terms(tables):
    x, y, found = tables
    assert set(found.changed()) == {"cost ($) to $", "day"} == set(found.region.bounds)
    for table, share in ((x, found.region.x_share), (y, found.region.y_share)):
        inside = np.ones(len(table), bool)
        for name, (low, high) in found.region.bounds.items():
            inside &= (low is None or table[name] >= low) & (high is None or table[name] <= high)
        assert inside.mean() == pytest.approx(share)
    assert abs(found.region.x_share - found.region.y_share) > found.effect_sizes.max()
    assert found.effect_sizes[1] == pytest.approx(reference.ks(x["_id"], y["_id"]))
    assert stats.mannwhitneyu(found.x_scores, found.y_scores).statistic / 300 / 250 > 0.8
    assert "2024-02" in repr(found) and found.pvalues[3] == 1


def test_one_column_and_nan_under_jit():
    x, y = normal_pair(30, 30, 1, shift=3)
    explain = jax.jit(jts.explain)
    assert explain(KEY, x, y).changed() == [0] and explain(KEY, x, y).pairs == []
    assert np.isnan(explain(KEY, x * np.nan, y).pvalues).all()


def test_holm_equals_its_definition():
    raw = np.array([0.04, 0.001, np.nan, 0.011, 0.6, 0.01])
    np.testing.assert_allclose(
        holm(jax.numpy.array(raw)), [0.12, 0.006, np.nan, 0.05, 1, 0.05], 1e-6
    )


def test_pairwise_matches_single_calls_and_compiles_once_for_each_shape():
    rng = np.random.default_rng(0)
    samples = [np.sort(rng.normal(shift, size=42)) for shift in (0, 0, 3, 6, 9, 12, 15, 18)]
    before = _test_pair._cache_size()
    result = jts.pairwise(KEY, samples, jts.MarginalKS())
    assert _test_pair._cache_size() - before == 2
    assert (
        result.distance[2, 0] == result.distance[0, 2] == jts.MarginalKS()(samples[0], samples[2])
    )
    rejected = np.array(result.adjusted_pvalue, float) <= 0.05
    assert rejected[2:, 0].all() and not rejected[0, 1]
    assert np.diag(result.distance).max() < 0.6  # halves in the given order would be 1 apart


def test_pairwise_under_jit_gives_the_same_table_from_a_program_of_fixed_size():
    rng = np.random.default_rng(0)
    samples = [np.float32(rng.normal(k / 4, size=20 + k % 2)) for k in range(12)]
    table = jax.jit(lambda samples: jts.pairwise(KEY, samples, jts.Hotelling(), n_permutations=99))
    few, many = (table.lower(samples[:k]).as_text().count("call @_test_pair") for k in (4, 12))
    assert 0 < few == many
    alike, expected = table(samples[::2]), table.__wrapped__(samples[::2])
    np.testing.assert_allclose(alike.distance, expected.distance, atol=1e-3)
    np.testing.assert_array_equal(alike.pvalue, expected.pvalue)


def test_pairwise_gives_a_fused_statistic_a_comparable_distance():
    rng = np.random.default_rng(0)
    samples = {
        name: rng.normal(shift, size=(60, 1)) * 1e3
        for name, shift in zip("abc", (0, 1, 4), strict=True)
    }
    fused = jts.Fuse(jts.Hotelling())
    result = jts.pairwise(KEY, samples, fused)
    a, c = (samples[name] / np.std(list(samples.values())) for name in "ac")
    expected = 2 * abs(a - c.T).mean() - (abs(a - a.T).sum() + abs(c - c.T).sum()) / 60 / 59
    assert result.distance[0, 2] == pytest.approx(expected, rel=1e-4)
    assert result.labels == ("a", "b", "c") and "energy" in repr(result)
    jitted = jax.jit(lambda samples: jts.pairwise(KEY, samples, fused))(samples)
    np.testing.assert_allclose(jitted.distance, result.distance, atol=1e-4)


def test_plots_show_names_as_typed(tables):
    _, ax = plt.subplots()
    assert jts.plot.explanation(tables[2], ax) is ax
    boxes = jts.plot.divergences({"$a_$": [1, 2], "_b": [2, 3]}, {"$^$": 0.5})
    for axes, labels, name in [
        (ax, ax.get_yticklabels(), "cost ($) to $"),
        (boxes, boxes.get_xticklabels(), "$a_$"),
    ]:
        axes.figure.canvas.draw()
        assert not next(text for text in labels if text.get_text() == name).get_parse_math()
    plt.close("all")
