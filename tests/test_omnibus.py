"""The default test: each kind of difference is found by the part that is there for it."""

import jax
import numpy as np
import pytest
from scipy import ndimage, stats
from support import FORMULATIONS, KEY, holds_level, many_pvalues, normal_pair

import jts
from jts.numerics.ranks import column_ranks, uniform_scores
from jts.statistics.default.columns import log_ties
from jts.statistics.default.features import feature_gaps
from jts.statistics.default.parts import prepare
from jts.statistics.default.weights import LOG_WEIGHTS

ROWS = 200


def changed(kind, rng):
    x, y = rng.normal(size=(2, ROWS, 4))
    if kind == "common shift":
        y += 0.3
    elif kind == "one column":
        y[:, 2] *= 1.7
    elif kind == "spread":
        y *= 1.3
    elif kind == "one pair":
        y[:, 0] = 0.6 * y[:, 1] + 0.8 * y[:, 0]
    elif kind == "correlations":
        y = 0.8 * y + 0.6 * rng.normal(size=(ROWS, 1))
    elif kind == "whitened means":
        x, y = (0.1 * z + rng.normal(size=(ROWS, 1)) for z in (x, y + np.array([0.5, -0.5, 0, 0])))
    elif kind == "curves":
        x[:, 1] += 0.7 * rng.normal(size=ROWS) ** 2
        y[:, 1] += 0.7 * y[:, 0] ** 2
    elif kind == "ties":
        y[:, 0] = np.minimum(y[:, 0], 1.2)
    elif kind == "clump":
        y[:20] = 1 + 0.1 * y[:20]
    elif kind == "clusters":
        y[:50] *= 0.5
        x, y = (z + 12 * np.eye(4)[np.arange(ROWS) // 50] for z in (x, y))
    elif kind == "relations":
        x[:, 3], y[:, 3] = np.hypot(x[:, 0], x[:, 1]), np.hypot(1.03 * y[:, 0], y[:, 1])
    return x, y


@pytest.mark.parametrize(
    "kind",
    [
        "common shift", "one column", "spread", "one pair", "correlations", "whitened means",
        "curves", "ties", "clump", "clusters", "relations",
    ],
)  # fmt: skip
def test_each_kind_of_difference_is_found(kind):
    rng = np.random.default_rng(0)
    results = [
        jts.permutation_test(KEY, *changed(kind, rng), n_permutations=199) for _ in range(20)
    ]
    assert sum(result.pvalue <= 0.05 for result in results) >= 18
    assert np.median([result.evidence[kind] for result in results]) <= 0.005


def test_a_slight_blur_is_found_in_images():
    noise = np.random.default_rng(0).normal(size=(2, 150, 16, 16, 3))
    x, y = (
        ndimage.gaussian_filter(z, s, axes=(1, 2)) for z, s in zip(noise, (1, 1.04), strict=True)
    )
    result = jts.permutation_test(KEY, x / x.std(), y / y.std(), n_permutations=199)
    assert result.at_floor and result.evidence["texture"] == result.pvalue


def test_float32_rounding_does_not_count_as_ties():
    column = np.random.default_rng(0).normal(size=(400_000, 1)).astype(np.float32)
    ranks = stats.rankdata(column, "min", axis=0).astype(np.int32) - 1
    assert len(np.unique(column)) < len(column) - 500
    assert not log_ties(ranks, uniform_scores(ranks)).any()


@pytest.mark.parametrize("part", ["relations", "clump", "clusters"])
def test_a_part_counts_more_where_the_pool_shows_its_sign(part):
    def weight(kind):
        pooled = np.random.default_rng(1).permutation(
            np.vstack(changed(kind, np.random.default_rng(0)))
        )
        return part_weights(pooled)[list(LOG_WEIGHTS).index(part)]

    assert weight(part) > 3 * weight("nothing")


@jax.jit
def part_weights(pooled):
    return prepare(KEY, column_ranks(pooled), pooled, pooled.shape[1:]).weights


def test_the_level_holds_on_awkward_nulls():
    rng, shape = np.random.default_rng(0), (300, 60, 3)
    nulls = [rng.standard_cauchy(shape), rng.random(shape) < 0.02, rng.integers(2, size=shape)]
    pooled = np.concatenate(nulls)
    pvalues = many_pvalues(pooled[:, :6], pooled[:, 6:], jts.Omnibus())
    assert all(holds_level(part, cases=3) for part in np.split(pvalues, 3))


def test_two_rows_against_one_and_images_in_float64():
    assert float(jts.permutation_test(KEY, [0, 1], [9]).pvalue) == pytest.approx(1 / 3)
    images = np.random.default_rng(0).integers(200, size=(2, 15, 8, 8, 3), dtype=np.uint8)
    with jax.enable_x64(True):
        assert jts.permutation_test(KEY, images[0], images[1] + 30).at_floor


@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_feature_gaps_over_many_tiles_equal_their_definition(formulation):
    pooled = np.vstack(normal_pair(700, 601, 6000, shift=0.1))
    labels = np.arange(1301)[:, None] < [700, 40]
    with jts.formulation(formulation):
        gaps = jax.jit(lambda z: feature_gaps(lambda rows: {"z": rows}, z, labels))(pooled)
    correlations = stats.pearsonr(pooled[..., None], labels[:, None] * 1.0).statistic
    np.testing.assert_allclose(gaps["z"].z, correlations * 1300**0.5, atol=1e-4)


def test_both_formulations_give_the_parts_the_same_pvalues_on_all_splits():
    x, y = normal_pair(6, 5, 4, shift=0.5)
    results = []
    for formulation in FORMULATIONS:
        with jts.formulation(formulation):
            results.append(jts.permutation_test(KEY, x, y))
    np.testing.assert_allclose(*(result.part_pvalues for result in results), atol=2 / 462)
