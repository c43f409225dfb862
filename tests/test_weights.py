"""Event weights: values against brute force, the level, and what is refused."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from support import KEY, holds_level, near, normal_pair, slow

import jts


def weighted_pair(n=40, m=30, d=3, negative=True):
    x, y = (np.round(rows, 1) for rows in normal_pair(n, m, d, shift=0.4))
    rng = np.random.default_rng(1)
    weights = rng.lognormal(sigma=0.4, size=n + m)
    weights[rng.random(n + m) < 0.1] *= -0.5 if negative else 0
    return x, y, {"x_weights": weights[:n], "y_weights": weights[n:]}


def brute_ddks(x, y, x_weights, y_weights):
    """D1 and D2."""
    rows = np.vstack([x, y])
    masses = np.append(x_weights / x_weights.sum(), -y_weights / y_weights.sum())
    codes = (rows[None] >= rows[:, None]) @ 2 ** np.arange(rows.shape[1])
    orthants = (np.unique(own, return_inverse=True)[1] for own in codes)
    gaps = np.array([abs(np.bincount(own, masses)).max() for own in orthants]) * (masses != 0)
    return gaps[: len(x)].max(), gaps[len(x) :].max()


@pytest.mark.parametrize(("d", "n"), [(1, 40), (3, 300), slow(4, 40), (7, 40), slow(40, 40)])
@pytest.mark.parametrize("negative", [True, False])
def test_ddks_equals_a_brute_force(d, n, negative):
    x, y, weights = weighted_pair(n, 30, d, negative)
    sides = brute_ddks(x, y, **weights)
    if negative:
        assert jts.DDKS(combine="mean")(x, y, **weights) == near(np.mean(sides), 1e-5)
    else:
        assert jts.ddks(x, y, **weights) == near(max(sides), 1e-5)


@pytest.mark.parametrize("landmarks", [None, 70])
def test_kernel_statistics_equal_their_formulas(landmarks):
    x, y, weights = weighted_pair()
    a, b = (own / own.sum() for own in weights.values())

    n, m, rows, masses = 1 / (a @ a), 1 / (b @ b), np.vstack([x, y]), np.append(a, -b)
    shares = np.append(n * a, m * b) / (n + m)

    def unbiased(kernel):
        gram = kernel(cdist(rows, rows))
        spreads = np.diag(gram) - 2 * gram @ shares + shares @ gram @ shares
        noise = (masses**2 * spreads * np.repeat([n / (n - 1), m / (m - 1)], [40, 30])).sum()
        return (
            masses @ gram @ masses * (1 + (m**2 / (n - 1) + n**2 / (m - 1)) / (n + m) ** 2) - noise
        )

    energy = jts.Energy(unbiased=True, landmarks=landmarks)(x, y, key=KEY, **weights)
    assert energy == near(unbiased(np.negative), 2e-3)
    if landmarks is None:
        assert jts.MMD(2.0)(x, y, **weights) == near(unbiased(lambda r: np.exp(-(r**2) / 8)), 1e-4)


def test_one_column_agrees_with_scipy():
    x, y, weights = weighted_pair(d=1, negative=False)
    given = x[:, 0], y[:, 0], *weights.values()
    assert jts.Energy()(x, y, **weights) == near(stats.energy_distance(*given) ** 2, 1e-4)
    sliced = jts.SlicedWasserstein(2)(x, y, key=KEY, **weights)
    assert sliced == near(stats.wasserstein_distance(*given), 1e-4)


@pytest.mark.parametrize("statistic", [jts.MarginalKS(), jts.RDKS(), jts.VDKS(bins=128)])
def test_whole_weights_give_the_distance_of_repeated_rows(statistic):
    x, y = normal_pair(30, 20, 2, shift=0.5)
    times = np.arange(20) % 3 + 1
    assert statistic(x, y, y_weights=times) == near(statistic(x, y.repeat(times, axis=0)), 1e-5)


@pytest.mark.parametrize(
    "statistic", [jts.Hotelling(), jts.HistogramKL(), jts.MMD(), slow(jts.NTK())]
)
def test_nearly_equal_weights_give_nearly_the_plain_value(statistic):
    x, y = normal_pair(30, 20, 2, shift=0.5)
    assert statistic(x, y, x_weights=1 + np.arange(30) * 1e-7) == near(statistic(x, y), 1e-3)


def test_distances_are_differentiable_in_the_weights():
    x, y, weights = weighted_pair()
    for distance in (jts.Energy(unbiased=True), jts.soft_ddks):
        of = jax.jit(jax.value_and_grad(lambda w, f=distance: f(x, y, y_weights=w)))
        w = jnp.asarray(weights["y_weights"])
        slope = of(w)[1]
        step = 0.02 * slope / jnp.abs(slope).max()
        assert (of(w + step)[0] - of(w - step)[0]) / 2 == near(slope @ step, 0.02)


def reweighted(key, n, shift=0.0):
    """y is drawn off to one side, with noisy weights of which some are negative."""
    rows_key, noise_key = jax.random.split(key)
    x, y = jax.random.normal(rows_key, (2, n, 2))
    y += jnp.array([0.6, 0])
    noise = 1 + 0.9 * jax.random.normal(noise_key, (n,))
    return x + shift, y, None, noise * jnp.exp(-0.6 * y[:, 0])


@pytest.mark.parametrize("statistic", [jts.Energy(), slow(jts.DDKS()), slow(jts.Omnibus())])
def test_weighted_tests_hold_the_level_and_have_power(statistic):
    def pvalues(shift):
        problem = jax.tree_util.Partial(reweighted, shift=shift)
        return jts.power(KEY, problem, statistic, 190, n_trials=200, n_permutations=39).pvalues

    null = np.asarray(pvalues(0.0))
    assert holds_level(null, cases=3, approximate=True) and null.mean() < 0.6
    assert np.mean(pvalues(0.5) <= 0.05) > 0.8


def test_equal_weights_give_the_exact_test():
    x, y = normal_pair(30, 40, 2, shift=0.3)

    def test(weights):
        return jts.permutation_test(KEY, x, y, jts.MarginalKS(), y_weights=weights)

    plain, equal, traced = test(None), test(np.full(40, 0.3)), jax.jit(test)(np.full(40, 0.3))
    assert equal == plain and not equal.approximate and traced.pvalue == plain.pvalue
    weighted = test(np.arange(40) + 10)
    assert weighted.approximate and "30 in x and 35 in y" in repr(weighted).replace("\n ", "")
    assert weighted.effective_sizes[1] == near(1180**2 / 40140)
    assert jax.jit(test)(np.arange(40) + 10).pvalue == weighted.pvalue
    assert np.isnan(jax.jit(test)(np.full(40, -0.3)).pvalue)


@pytest.mark.slow
def test_explain_describes_the_weighted_samples():
    x, y, _, weights = map(np.array, reweighted(KEY, 500))
    x[:, 1] += 0.8
    found = jts.explain(KEY, x, y, y_weights=weights)
    assert found.changed() == [1] and found.approximate
    assert abs(found.shifts[0]) < 0.2 and found.shifts[1] == pytest.approx(-0.74, abs=0.2)
    assert found.effect_sizes[1] == near(jts.ddks(x[:, 1], y[:, 1], y_weights=weights), 1e-4)
    assert list(found.region.bounds) == [1] and "approximate" in repr(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y_weights": np.ones(29)}, "each of the 30 rows"),
        ({"y_weights": "weight"}, "each of the 30 rows"),
        ({"y_weights": np.r_[np.ones(29), np.nan]}, "finite.*row 29"),
        ({"y_weights": np.r_[np.ones(29), -29]}, "sum above 0"),
        ({"y_weights": np.r_[np.ones(29), 20]}, "y has only 5.6 effective rows"),
        ({"y_weights": pd.Series(np.arange(30) + 50)[::-1]}, "another order"),
        ({"design": jts.Paired()}, "no design"),
        ({"statistic": lambda a, b: a.mean() - b.mean()}, "cannot take weights"),
        ({"statistic": jts.Fuse(jts.Energy(), jts.VAEDivergence())}, "cannot take weights"),
    ],
)
def test_refusals(options, message):
    x, y = map(pd.DataFrame, normal_pair(30, 30, 2))
    with pytest.raises(ValueError, match=message):
        jts.permutation_test(KEY, x, y, **{"y_weights": np.arange(30) + 50} | options)
