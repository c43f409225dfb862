"""Each design holds the level, or gains power, where free permutation does not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import KEY, holds_level, many_pvalues, normal_pair

import jts
from jts.resampling.hold_out import hold_out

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
    splits = jax.jit(jax.vmap(lambda key: hold_out(key, grouping, 21, (10, 10))))(keys)
    clusters = np.where(np.arange(42) < 21, ids, ids + 100)
    for spent, kept, pinned in zip(*map(np.array, (*splits[:2], splits[2].strata)), strict=True):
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


def test_mmd_fuse_does_not_favour_the_observed_balance_of_cluster_sizes(optimised):
    ids = np.repeat(np.arange(20), [2, 8, 5, 3, 7] * 4)
    x, y = np.split(noise(20, 2)[:, ids] + 0.3 * noise(100, 2), 2, axis=1)
    assert holds_level(many_pvalues(x, y, jts.MMDFuse(), design=jts.Clusters(ids[:50], ids[50:])))
