"""`k_sample_test` against a slow twin, and its level, power and naming."""

import itertools
import json

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from scipy.spatial.distance import cdist
from support import KEY, compilations, holds_level, near

import jts

ENERGY, KS = jts.Energy(), jts.MarginalKS()


def normal_samples(*sizes, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(size, 2)) for size in sizes]


def disco(samples):
    """The between-sample energy of Rizzo and Szekely, in the units of a two-sample distance."""
    sizes = np.array([*map(len, samples)])
    total = sizes.sum()
    between = sum(
        len(a) * len(b) / total * (2 * cdist(a, b).mean() - cdist(a, a).mean() - cdist(b, b).mean())
        for a, b in itertools.combinations(samples, 2)
    )
    return between / (sizes * (1 - sizes / total) ** 2).sum()


def partitions(rows, sizes):
    if not sizes:
        yield []
    for own in itertools.combinations(rows, sizes[0]) if sizes else ():
        for rest in partitions([row for row in rows if row not in own], sizes[1:]):
            yield [list(own), *rest]


def test_energy_is_disco_and_its_null_is_that_of_all_partitions():
    samples = normal_samples(3, 1, 2, 2)
    result, pool = jts.k_sample_test(KEY, samples, ENERGY), np.vstack(samples)
    assert isinstance(result, jts.TestResult) and result.statistic == near(disco(samples), 1e-4)
    every = np.array([disco([pool[own] for own in p]) for p in partitions(range(8), [3, 1, 2, 2])])
    null = np.asarray(result.null_distribution)
    nearest = every[abs(null[:, None] - every).argmin(axis=1)]
    np.testing.assert_allclose(null, nearest, rtol=1e-4)
    assert stats.ks_2samp(nearest, every).pvalue > 0.01
    assert abs(result.pvalue - np.mean(every >= disco(samples) - 1e-9)) < 0.05
    for j, score in enumerate(result.scores):
        rest = np.vstack(samples[:j] + samples[j + 1 :])
        assert score == near(disco([samples[j], rest]), 1e-4)


def test_it_names_the_far_samples_and_no_others_without_compiling_again():
    a, b, c, d = normal_samples(30, 20, 40, 25)
    jts.k_sample_test(KEY, [a, b, c, d], ENERGY)
    with compilations() as compiled:
        one = jts.k_sample_test(KEY, {"a": a[:20], "b": b, "far": c + 50, "d": d}, ENERGY)
        two = jts.k_sample_test(KEY, [a, b + 2, c + 50, d], ENERGY)
        first = jts.k_sample_test(KEY, [a, b + 2, c + 50, d], ENERGY, most_apart=1)
        every = jts.k_sample_test(KEY, [a, b + 3, c + 9, d + 27], ENERGY)
    assert compiled == []
    assert (one.apart, two.apart, first.apart, len(every.apart)) == (["far"], [2, 1], [2], 4)
    assert one.rest_pvalue > 0.05 and first.rest_pvalue == first.pvalue and every.at_floor
    assert "still differ" in repr(first) and "'far' (p 0.001)" in repr(one)
    assert np.isnan(every.rest_pvalue)
    assert one.to_frame().apart.tolist() == [False, False, True, False]
    assert json.loads(json.dumps(one.to_dict()))["apart"] == ["far"]


def test_a_groupby_with_gaps():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": np.repeat(list("abcd"), 30), "size": rng.normal(size=120)})
    frame["weight"] = rng.normal(4 * (frame.site == "c"))
    frame.loc[::9, "size"] = np.nan
    result = jts.k_sample_test(KEY, frame.groupby("site"), ENERGY)
    assert result.labels == tuple("abcd") and result.apart == ["c"]


def test_two_samples_get_the_two_sample_test():
    x, y = normal_samples(30, 20)
    both = jts.k_sample_test(KEY, [x, y + 1], ENERGY)
    plain = jts.permutation_test(KEY, x, y + 1, ENERGY)
    assert (both.statistic, both.pvalue, both.apart) == (plain.statistic, plain.pvalue, [0, 1])


def many_tests(statistic, trials, **options):
    def one(trial):
        return jts.k_sample_test(*trial, statistic, n_permutations=39, **options)

    keys = jax.random.split(KEY, len(trials[0]))
    result = jax.jit(lambda given: jax.lax.map(one, given))((keys, trials))
    return np.asarray(result.pvalue), np.asarray(result.adjusted_pvalue)


@pytest.mark.slow
def test_level_power_and_naming_of_a_fused_statistic_with_ties():
    rng = np.random.default_rng(0)
    shifts = np.repeat([0, 1, 2.5], 300)[:, None]
    trials = [np.round(rng.normal(size=(900, size))) for size in (3, 12, 20)]
    trials[1] += shifts
    pvalues, adjusted = many_tests(jts.Fuse(KS, jts.Hotelling()), trials)
    assert holds_level(pvalues[:300], 3) and np.mean(pvalues[300:600] <= 0.05) > 0.4
    innocent = adjusted[:, [0, 2]].min(axis=1)
    assert holds_level(innocent[300:600], 3) and holds_level(innocent[600:], 3)
    assert np.mean(adjusted[600:, 1] <= 0.05) > 0.8 and (adjusted.min(axis=1) >= pvalues).all()


@pytest.mark.slow
def test_paired_rows_trade_only_among_themselves():
    rng = np.random.default_rng(0)
    subjects = 30 * rng.normal(size=(400, 12))
    trials = [subjects + rng.normal(size=subjects.shape) for _ in range(3)]
    trials[2][300:] += 2
    pvalues, adjusted = many_tests(jts.Hotelling(), trials, design=jts.Paired())
    assert holds_level(pvalues[:300]) and np.mean(pvalues[:300] <= 0.2) > 0.1
    assert np.mean(adjusted[300:, 2] <= 0.05) > 0.8


@pytest.mark.slow
def test_chains_need_blocks():
    steps = np.random.default_rng(0).normal(size=(3, 90, 440))
    chains = signal.lfilter([1], [1, -0.8], steps)[..., 100:]
    chains[1, 60:] += 2
    trials = [chains[0], chains[1], chains[2, :, :300]]
    pvalues, adjusted = many_tests(jts.Hotelling(), trials, design=jts.Blocks())
    assert holds_level(pvalues[:60], approximate=True) and np.mean(adjusted[60:, 1] <= 0.05) > 0.8
    with pytest.raises(ValueError, match="too few"):
        jts.k_sample_test(KEY, chains[:, 0], ENERGY, design=jts.Blocks(300))


def test_a_free_test_of_series_warns():
    walks = [rows.cumsum(axis=0) for rows in normal_samples(32, 32, 32, 32)]
    with pytest.warns(UserWarning, match="Blocks"):
        assert "Blocks" in jts.k_sample_test(KEY, walks, ENERGY).notes[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"statistic": jts.Classifier()}, "two samples apart"),
        ({"statistic": jts.Fuse(KS, lambda x, y: x.mean())}, "plain function"),
        ({"statistic": jts.MMD()}, "at least 2 rows"),
        ({"design": jts.Clusters([0], [1])}, "for two samples"),
        ({"design": jts.Paired()}, "as many rows"),
        ({"alpha": 2}, "alpha"),
        ({"n_permutations": 10**7}, "n_permutations"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ValueError, match=words):
        jts.k_sample_test(KEY, normal_samples(9, 1, 9), **options)
