"""Helpers that several test files share."""

import jax
import numpy as np
import pytest
from scipy import stats

import jts

KEY = jax.random.key(0)
FORMULATIONS = ("cpu", "accelerator")


def near(expected, rel=1e-6):
    """pytest.approx, which cannot take a JAX scalar itself."""
    return pytest.approx(float(expected), rel=rel)


def normal_pair(n, m, d, shift=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(n, d)), rng.normal(shift, size=(m, d))
    return x.astype(np.float32), y.astype(np.float32)


def many_pvalues(xs, ys, statistic, n_permutations=39, **options):
    """One test for each of a stack of data sets, in one compiled call."""

    def one(trial):
        return jts.permutation_test(*trial, statistic, n_permutations=n_permutations, **options)

    trials = (jax.random.split(KEY, len(xs)), xs, ys)
    return np.asarray(jax.jit(lambda trials: jax.lax.map(one, trials).pvalue)(trials))


def holds_level(pvalues, cases=1):
    """Fails only if a binomial test finds too many rejections, at 0.01 over the cases tried."""
    assert not np.isnan(pvalues).any()
    rejections = int((np.asarray(pvalues, float) <= 0.05).sum())
    excess = stats.binomtest(rejections, len(pvalues), 0.05, alternative="greater")
    return excess.pvalue > 0.01 / cases
