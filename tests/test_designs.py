"""Each design holds the level, or gains power, where free permutation does not."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import reference
from scipy import stats
from scipy.spatial.distance import cdist
from support import (
    KEY,
    Moments,
    holds_level,
    labellings_of,
    many_pvalues,
    normal_pair,
    scores,
    slow,
)

import jts
from jts.resampling.cluster_sizes import ClusterSizes
from jts.resampling.hold_out import Split, hold_out

TRIALS = 600


def noise(*shape, seed=0, trials=TRIALS):
    return np.random.default_rng([seed, *shape]).normal(size=(trials, *shape))


def test_paired_matches_scipy_and_keeps_partners_together():
    def signed_squares(a, b):
        return ((a - b) * abs(a - b)).mean()

    x, y = (sample[:, 0].astype(float) for sample in normal_pair(8, 8, 1, shift=-0.5))
    expected = stats.permutation_test(
        (x, y), signed_squares, permutation_type="samples", alternative="greater"
    )
    result = jts.permutation_test(KEY, x, y, signed_squares, design=jts.Paired())
    assert result.exact and float(result.pvalue) == pytest.approx(expected.pvalue)
    np.testing.assert_allclose(
        np.sort(result.null_distribution), np.sort(expected.null_distribution), atol=1e-5
    )


@pytest.mark.slow
def test_paired_gains_power_and_holds_the_level():
    before, change, other = (noise(30, 2, seed=seed, trials=6000) for seed in range(3))
    change, after = 0.2 * change, before + 0.2 * other
    paired = many_pvalues(before + change + 0.2, after, jts.Energy(), design=jts.Paired())
    free = many_pvalues(before + change + 0.2, after, jts.Energy())
    assert (paired <= 0.05).mean() > 0.8 and (free <= 0.05).mean() < 0.1
    assert holds_level(many_pvalues(before + change, after, jts.Energy(), design=jts.Paired()))


def test_strata_hold_the_level_under_confounding():
    x_site, y_site = np.arange(40) < 30, np.arange(50) < 10
    x, y = noise(40) + 2 * x_site, noise(50) + 2 * y_site
    assert not holds_level(many_pvalues(x, y, jts.MarginalKS()))
    assert holds_level(many_pvalues(x, y, jts.MarginalKS(), design=jts.Strata(x_site, y_site)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "statistic", [jts.DDKS(), jts.MMD(), jts.Omnibus()], ids=lambda statistic: statistic.name
)
def test_unequal_clusters_hold_the_level(statistic):
    sizes = np.random.default_rng(0).integers(1, 9, 16)
    ids = np.repeat(np.arange(16), sizes)
    pooled, n = noise(16, 2)[:, ids] + 0.3 * noise(len(ids), 2), sizes[:7].sum()
    x, y = np.split(pooled, [n], axis=1)
    if statistic == jts.ddks:
        assert not holds_level(many_pvalues(x, y, statistic))
    assert holds_level(
        many_pvalues(x, y, statistic, design=jts.Clusters(ids[:n], ids[n:])), cases=3
    )


@pytest.mark.slow
def test_unequal_clusters_give_the_values_of_the_relabelled_samples():
    x, y = normal_pair(4, 5, 2)
    design = jts.Clusters(["a", "b", "b", "b"], ["a", "a", "c", "c", "c"])
    clusters = np.split(np.vstack([x, y]), [1, 4, 6])
    for statistic in (jts.ddks, jts.Energy(), jts.Hotelling()):
        expected = [
            statistic(*(np.vstack([c for k, c in enumerate(clusters) if (k in (i, j)) == side])
                        for side in (True, False)))
            for i in range(4) for j in range(i)
        ]  # fmt: skip
        result = jts.permutation_test(KEY, x, y, statistic, design=design)
        np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(expected), rtol=1e-4)


def test_held_out_rows_share_no_free_cluster_with_training():
    ids = np.repeat(np.arange(12), np.arange(12) % 4 + 2)
    grouping = jax.tree.map(jnp.asarray, jts.Clusters(ids[:21], ids[21:]).group(21, 21))
    keys = jax.random.split(KEY, 20)
    split = Split(21, (10, 10), (20, 22))
    training, tested = jax.jit(jax.vmap(lambda key: hold_out(key, grouping, split)))(keys)
    parts = map(np.array, (training.rows, tested.rows, tested.grouping.strata))
    clusters = np.where(np.arange(42) < 21, ids, ids + 100)
    for spent, kept, pinned in zip(*parts, strict=True):
        assert sorted([*spent, *kept]) == list(range(42))
        assert (np.isin(clusters[kept], clusters[spent]) == pinned).all()
        assert len(set(clusters[kept[pinned == 1]])) <= 1 and 4 <= (spent < 21).sum() <= 16


def test_ids_can_be_traced():
    x, y = normal_pair(20, 20, 1)
    ids = np.arange(20) % 2

    def pvalue(ids):
        return jts.permutation_test(KEY, x, y, jts.MarginalKS(), design=jts.Strata(ids, ids)).pvalue

    assert jax.jit(pvalue)(ids) == pvalue(ids)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (jts.Paired, "as many rows"),
        (lambda: jts.Strata([0, 0], [0, 0, 0]), "x_ids must have one id for each of the 3 rows"),
        (lambda: jts.Strata([0, 0, 0], [1, 1]), "use Clusters"),
        (lambda: jts.Strata([0, np.nan, 0], [1, 1]), "missing ids"),
        (lambda: jts.Clusters([0, 0, 1], [2, 3]), "fixed shape"),
    ],
)
def test_designs_that_cannot_work_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        jts.permutation_test(KEY, [1, 2, 3], [4, 5], lambda a, b: a.mean(), design=make())


@pytest.mark.slow
def test_mmd_fuse_does_not_favour_the_observed_balance_of_cluster_sizes(optimised):
    ids = np.repeat(np.arange(20), [2, 8, 5, 3, 7] * 4)
    x, y = np.split(noise(20, 2)[:, ids] + 0.3 * noise(100, 2), 2, axis=1)
    assert holds_level(many_pvalues(x, y, jts.MMDFuse(), design=jts.Clusters(ids[:50], ids[50:])))


def name(statistic):
    return statistic.name


# Counts of rows cannot see a move that passes almost no other row.
SMOOTH = [jts.Energy(), jts.MMD(), jts.MMD(landmarks=64), jts.MMDFuse(), jts.NTK(landmarks=64)]


@pytest.mark.parametrize("statistic", [Moments(), *map(slow, [jts.Hotelling(), *SMOOTH])], ids=name)
def test_pairs_show_a_shift_far_below_the_spread_of_the_rows(statistic):
    def test(x, y):
        return jts.permutation_test(KEY, x, y, statistic, design=jts.Paired(), n_permutations=99)

    for x, change in zip(*(noise(1000, 3, seed=seed, trials=3) for seed in (0, 1)), strict=True):
        assert test(x, x + 0.001 * (change + 0.2)).at_floor
    assert test(x, x).pvalue == 1


@pytest.mark.parametrize("statistic", [jts.Energy(), slow(jts.MMD(1.0))], ids=name)
def test_tied_pairs_get_the_pvalue_of_exact_arithmetic(statistic):
    def definition(a, b):
        if statistic.name == "Energy":
            return reference.energy(a, b)
        return reference.unbiased_mmd(reference.gram(np.vstack([a, b]), "gaussian", 1), 7)

    sides = labellings_of(7, 7, 999, jts.Paired())
    for pooled in noise(14, 2, trials=10).round() * 0.3:
        expected = np.array([definition(pooled[side], pooled[~side]) for side in sides])
        result = jts.permutation_test(KEY, pooled[:7], pooled[7:], statistic, design=jts.Paired())
        assert result.pvalue == (expected >= expected[0] - 1e-12).mean()


def test_pairs_with_shuffled_indexes_are_refused_by_the_test():
    x = pd.DataFrame(noise(9, 2, trials=1)[0])
    with pytest.raises(ValueError, match="different orders"):
        jts.permutation_test(KEY, x, x[::-1], jts.DDKS(), design=jts.Paired())


COUNTING = [jts.DDKS(), jts.VDKS(), jts.RDKS(), jts.MarginalKS()]


@pytest.mark.slow
@pytest.mark.parametrize(
    "statistic",
    [Moments(), jts.Hotelling(), jts.SlicedWasserstein(8), *SMOOTH, *COUNTING],
    ids=name,
)
def test_strata_show_a_shift_towards_the_other_sample_and_away_from_it(statistic):
    x_site, y_site = np.arange(500) < 400, np.arange(500) < 100
    options = {"design": jts.Strata(x_site, y_site), "n_permutations": 39}
    x, y = (noise(500, 2, seed=seed, trials=1)[0] for seed in (0, 1))
    x, y = x + 2 * x_site[:, None], y + 2 * y_site[:, None]
    for shift in (0.5, -0.5):
        assert jts.permutation_test(KEY, x, y + shift, statistic, **options).at_floor


def largest_in(cells):
    return lambda pooled, masses: np.abs(cells(pooled) @ masses).max(axis=0)


def stratified_energy(pooled, masses):
    return -(masses * (cdist(pooled, pooled) @ masses)).sum(axis=0)


@pytest.mark.parametrize(
    ("statistic", "d", "definition", "formulation"),
    [
        (jts.MarginalKS(), 2, largest_in(reference.half_lines), "cpu"),
        slow(jts.DDKS(), 2, largest_in(reference.orthants), "cpu"),
        slow(jts.DDKS(), 6, largest_in(reference.orthants), "cpu"),
        slow(jts.DDKS(), 6, largest_in(reference.orthants), "accelerator"),
        slow(jts.VDKS(bins=200), 2, largest_in(reference.orthants), "accelerator"),
        slow(jts.Energy(), 2, stratified_energy, "accelerator"),
    ],
)
def test_stratified_scores_and_their_ties_equal_the_centred_definition(
    statistic, d, definition, formulation
):
    sites, n = np.arange(135) % 3, 60
    sites[:n] = np.arange(n) // 15 % 3
    design = jts.Strata(sites[:n], sites[n:])
    masses = np.transpose(
        [reference.stratified_masses(s, sites) for s in labellings_of(n, 75, 99, design)]
    )
    for pooled in (noise(135, d, trials=8) + sites[:, None]).round(1):
        with jts.formulation(formulation):
            result = jts.permutation_test(
                KEY, pooled[:n], pooled[n:], statistic, design=design, n_permutations=99
            )
        expected = definition(pooled, masses)
        np.testing.assert_allclose(scores(result), expected, rtol=1e-4)
        assert float(result.pvalue) == pytest.approx((expected >= expected[0] - 1e-12).mean())


def clusters_of(x_sizes, y_sizes):
    return [np.repeat(np.arange(len(sizes)), sizes) for sizes in (x_sizes, y_sizes)]


@pytest.mark.parametrize(
    "sizes",
    [
        ([20] * 6, [2] * 60),
        ([2] * 60, [20] * 6),
        ([19] * 9, [10] * 2),
        ([8, 9, 12], [1, 2, 3, 4]),
        ([*range(1, 7)] * 8, [*range(4, 16)] * 2),
    ],
)
def test_clusters_of_unlike_sizes_are_refused(sizes):
    x, y = ids = clusters_of(*sizes)
    with pytest.raises(ValueError, match=r"rows on average.*same number of rows"):
        jts.permutation_test(KEY, x, y, jts.MarginalKS(), design=jts.Clusters(*ids))


def test_traced_clusters_of_unlike_sizes_give_nan_and_the_reason():
    @jax.jit
    def test(*ids):
        return jts.permutation_test(
            KEY, *noise(120, trials=2), Moments(), design=jts.Clusters(*ids)
        )

    unlike = test(*clusters_of([20] * 6, [2] * 60))
    assert np.isnan(unlike.pvalue) and "unlike sizes" in unlike.notes[0]
    assert test(*clusters_of([20] * 6, [20] * 6)).pvalue > 0


def test_doubtful_sizes_get_a_note():
    def notes(*sizes):
        ids = clusters_of(*sizes)
        x, y = (noise(len(own), trials=1)[0] for own in ids)
        return jts.permutation_test(KEY, x, y, jts.MarginalKS(), design=jts.Clusters(*ids)).notes

    assert "may be too small" in notes([1] * 5, [1, 9, 9, 9, 9])[0]
    assert notes([1, 2, 3, 4, 9], [2, 2, 5, 6, 1]) == ()


@pytest.mark.parametrize("counts", [(1, 5), (3, 3), (5, 5), (5, 50), (30, 30)])
def test_sizes_of_one_law_are_hardly_ever_refused(counts):
    rng = np.random.default_rng(0)
    laws = [lambda k: rng.integers(1, 9, k), lambda k: rng.geometric(0.1, k)]
    refused = [
        ClusterSizes.of(*clusters_of(*map(law, counts))).clearly_unlike() for law in laws * 500
    ]
    assert np.mean(refused) <= 0.005


@pytest.mark.slow
@pytest.mark.parametrize("statistic", [jts.Energy(), jts.DDKS(), jts.MMD(), Moments()], ids=name)
def test_cluster_sizes_that_are_not_refused_hold_the_level(statistic):
    rng = np.random.default_rng(0)
    for draw_sizes in (lambda: ([7] * 6, [6] * 14), lambda: np.split(rng.integers(1, 9, 15), [6])):
        pvalues = []
        for seed in range(400):
            ids = clusters_of(*draw_sizes())
            if ClusterSizes.of(*ids).clearly_unlike():
                continue
            x, y = (rng.normal(size=(20, 2))[own] + rng.normal(size=(len(own), 2)) for own in ids)
            options = {"design": jts.Clusters(*ids), "n_permutations": 39}
            pvalues.append(
                jts.permutation_test(jax.random.key(seed), x, y, statistic, **options).pvalue
            )
        assert len(pvalues) > 390 and holds_level(np.array(pvalues), cases=8)
