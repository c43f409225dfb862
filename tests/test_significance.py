"""`significance` against closed forms, enumeration and the plain test."""

import json
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats
from support import KEY, compilations, holds_level, near, normal_pair

import jts
from jts.resampling.sequential import FIRST_LOOK, HITS, LAST_LOOK, _share_interval

KS = jts.MarginalKS()
STEPS = np.arange(60.0)  # all pools of up to 128 rows share a program


def agrees(result, pvalue):
    """Within a factor of 2, by splitting, and not merely as a bound."""
    assert result.estimated and not result.at_floor and not result.notes[result.approximate :]
    assert abs(float(result.log_pvalue) - math.log(pvalue)) < math.log(2)
    assert float(result.pvalue) == near(math.exp(result.log_pvalue), 1e-4)


def shuffled(values):
    """Sorted rows would look like a series."""
    return np.random.default_rng(0).permutation(values)


@pytest.mark.parametrize("shift", [24, 43])
def test_it_finds_the_exact_ks_pvalue(shift):
    x, y = shuffled(STEPS), shuffled(STEPS + shift - 0.5)
    agrees(jts.significance(KEY, x, y, KS), stats.ks_2samp(x, y, method="exact").pvalue)


def test_its_interval_covers_in_the_tail():
    x, y = shuffled(STEPS), shuffled(STEPS + 22.5)
    exact = stats.ks_2samp(x, y, method="exact").pvalue
    results = [jts.significance(key, x, y, KS) for key in jax.random.split(KEY, 12)]
    low, high = np.transpose([result.interval for result in results])
    assert stats.binom.sf(((exact < low) | (high < exact)).sum() - 1, 12, 0.07) > 0.01
    assert (high / low < 3).all()


def test_heavy_ties_give_fishers_pvalue():
    x, y = shuffled(STEPS < 30), shuffled(STEPS < 3)
    agrees(jts.significance(KEY, x, y, KS), stats.fisher_exact([[30, 30], [3, 57]]).pvalue)
    constant = jts.significance(KEY, 0 * STEPS, 0 * STEPS[:50], KS)
    assert (constant.pvalue, constant.sigma, constant.n_labellings) == (1, 0, FIRST_LOOK)


def test_samples_that_are_completely_apart():
    x = shuffled(STEPS)
    agrees(jts.significance(KEY, x[:12], x[:12] + 99, KS), 2 / math.comb(24, 12))
    deep = jts.significance(KEY, x, x + 99, KS)
    assert deep.at_floor and 1e-22 < deep.pvalue <= 1e-20 and "at most" in repr(deep)
    assert deep.interval[0] == near(1 / math.comb(120, 60), 1e-3)
    with compilations() as compiled:
        soon = jts.significance(KEY, x, x[:50] + 99, KS, stop_below=1e-6)
        counted = jts.significance(KEY, x, x + 99, KS, stop_below=0.05)
    assert "search" not in "".join(compiled)
    assert soon.at_floor and 1e-8 < soon.pvalue <= 1e-6
    assert soon.n_labellings < deep.n_labellings / 2
    assert (counted.pvalue, counted.n_labellings, counted.estimated) == (1 / 256, 256, False)


def test_few_splits_are_enumerated():
    result = jts.significance(KEY, STEPS[:7], STEPS[:7] + 9, KS)
    assert result.exact and not result.estimated and result.n_labellings == math.comb(14, 7)
    np.testing.assert_allclose([result.pvalue, *result.interval], 2 / math.comb(14, 7), rtol=1e-6)


def test_a_true_null_is_cheap_and_holds_the_level():
    xs, ys = np.random.default_rng(0).normal(size=(2, 100, 40))
    keys = np.asarray(jax.random.split(jax.random.PRNGKey(0), 100))
    results = [jts.significance(*trial, KS) for trial in zip(keys, xs, ys, strict=True)]
    assert holds_level([float(result.pvalue) for result in results])
    # A null goes past look L with a chance of HITS / L, which makes 134 labellings on average.
    used = np.array([result.n_labellings for result in results])
    for look in FIRST_LOOK * 2 ** np.arange(4):
        assert stats.binom.sf((used > look).sum() - 1, 100, HITS / look) > 0.01 / 4
    i = np.argmax(used == 256)
    same = jts.permutation_test(keys[i], xs[i], ys[i], KS, n_permutations=255)
    assert results[i].pvalue == same.pvalue


@pytest.mark.parametrize("pvalue", [0.9, 0.3, 0.1, 0.03, 0.01, 0.003])
def test_the_interval_of_a_count_covers_although_the_count_stops_early(pvalue):
    rng, looks = np.random.default_rng(0), FIRST_LOOK * 2 ** np.arange(8) - 1
    hits = rng.binomial(np.diff(looks, prepend=0), pvalue, (4000, 8)).cumsum(axis=1)
    last = (hits[:, :-1] < HITS).sum(axis=1)
    low, high = jax.vmap(_share_interval)(hits[np.arange(4000), last], looks[last]).T
    assert 0.94 < np.mean((low <= pvalue) & (pvalue <= high)) < 0.995


def mean_gap(x, y):
    return x.mean() - y.mean()


def test_a_signed_function_on_pairs_gives_the_sign_test():
    x, y = shuffled(STEPS < 8), shuffled(STEPS >= 8)
    both = jts.significance(KEY, x, y, mean_gap, design=jts.Paired(), alternative="two-sided")
    agrees(both, stats.binomtest(8, 60).pvalue)
    assert both.statistic == near(-44 / 60, 1e-5)
    mirrored = jts.significance(KEY, y, x, mean_gap, design=jts.Paired(), alternative="two-sided")
    agrees(mirrored, stats.binomtest(8, 60).pvalue)


class OnesInX(jts.Statistic):
    least: int = 0

    def evaluate(self, state, labels):
        return jnp.maximum((labels & (state > 0)[:, None]).sum(axis=0), self.least)


class Standardised(OnesInX):
    def finish(self, state, values):
        return (values - values.mean()) / values.std()


@pytest.mark.slow
def test_strata_give_the_exact_stratified_pvalue():
    """Also with a `finish` that looks at the other labellings."""
    sites = np.repeat([0, 1, 2], [30, 20, 10]), np.repeat([0, 1, 2], [9, 21, 30])
    x, y = np.arange(60) % 10 < 2, np.arange(60) % 10 < 8
    law = np.ones(1)
    for site in range(3):
        own, other = x[sites[0] == site], y[sites[1] == site]
        sizes = len(own) + len(other), own.sum() + other.sum(), len(own)
        law = np.convolve(law, stats.hypergeom.pmf(np.arange(31), *sizes))
    design = jts.Strata(*sites)
    result = jts.significance(KEY, x, y, Standardised(), design=design, alternative="less")
    agrees(result, law[: x.sum() + 1].sum())


IDS = np.repeat(np.arange(30), 2)


@pytest.mark.slow
def test_clusters_move_whole():
    x, y = shuffled(np.arange(30) < 25)[IDS], shuffled(np.arange(30) < 4)[IDS]
    result = jts.significance(KEY, x, y, OnesInX(), design=jts.Clusters(IDS, IDS))
    agrees(result, stats.hypergeom.sf(24, 60, 29, 30))


@pytest.mark.slow
def test_with_no_slope_to_climb_it_gives_a_bound_and_says_so():
    flat = OnesInX(least=59)
    result = jts.significance(KEY, IDS >= 0, IDS < 0, flat, design=jts.Clusters(IDS, IDS))
    assert result.at_floor and result.pvalue == near(1 / LAST_LOOK, 1e-5)
    assert result.interval[0] <= 1.001 / math.comb(60, 30) and "upper bound" in result.notes[0]


@pytest.mark.slow
def test_a_fused_statistic_agrees_with_plain_permutations():
    both = jts.Fuse(OnesInX(), jts.Hotelling())
    x, y = (sample[:, 0] for sample in normal_pair(60, 60, 1))
    y = y - y.mean() + x.mean() + 0.63
    plain = jts.permutation_test(KEY, x, y, both, n_permutations=60_000)
    agrees(jts.significance(KEY, x, y, both), plain.pvalue)


@pytest.mark.slow
def test_under_jit_and_vmap_each_lane_goes_its_own_way():
    x = shuffled(STEPS)
    ys = np.stack([x + 0.5, x + 23.5, x * np.nan])

    def lane(y, floor):
        result = jts.significance(KEY, x, y, KS, stop_below=floor)
        return result, result.sigma

    result, sigma = jax.jit(jax.vmap(lane, (0, None)))(ys, 1e-12)
    plain = [jts.significance(KEY, x, y, KS) for y in ys[:2]]
    np.testing.assert_allclose(result.pvalue, [*(own.pvalue for own in plain), np.nan], rtol=1e-4)
    np.testing.assert_allclose(sigma, result.sigma, atol=1e-4)
    assert result.estimated.tolist() == [False, True, False] and "NaN" in result.notes[0]


def test_sigma_goes_on_where_the_pvalue_underflows():
    logs = np.float32([0, -0.5, -0.7, -3, -15.065, -200, -1e5])
    result = jts.Significance(logs, np.exp(logs), jnp.asarray(logs), "given")
    expected = np.maximum(-special.ndtri_exp(logs.astype(float)), 0)
    for sigma in (result.sigma, jax.jit(lambda own: own.sigma)(result)):
        np.testing.assert_allclose(sigma, expected, rtol=1e-4, atol=1e-4)


def test_it_prints_and_exports():
    result = jts.significance(KEY, shuffled(STEPS), shuffled(STEPS + 23.5), KS)
    assert "95% interval" in repr(result) and "estimated" in repr(result)
    assert json.loads(json.dumps(result.to_dict()))["sigma"] == near(result.sigma)


@pytest.mark.parametrize(
    "options", [{"stop_below": 0}, {"stop_below": 2}, {"n_walkers": 3}, {"alternative": "both"}]
)
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        jts.significance(KEY, STEPS, STEPS, KS, **options)
