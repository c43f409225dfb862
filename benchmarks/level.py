"""What the checks of approximate tests share."""

from functools import partial

import jax
import numpy as np
from scipy import stats

import jts

PERMUTATIONS = 99
ALLOWED = {0.05: 0.07, 0.01: 0.02}  # at each level, the share of true nulls that may be rejected


def _test(statistic, key, x, y, **options):
    result = jts.permutation_test(key, x, y, statistic, n_permutations=PERMUTATIONS, **options)
    return float(result.pvalue)


def _least_column(key, x, y, **options):
    return np.asarray(jts.explain(key, x, y, n_permutations=PERMUTATIONS, **options).pvalues).min()


TESTS = {
    **{name: partial(_test, getattr(jts, name)()) for name in ("Omnibus", "DDKS", "Energy")},
    "explain": _least_column,
}


def keys(trials):
    return np.asarray(jax.random.split(jax.random.PRNGKey(0), trials))


def rates(pvalues):
    return " / ".join(f"{100 * np.mean(pvalues <= level):.1f}" for level in ALLOWED)


def too_many(pvalues, cases):
    """Whether a binomial test finds more rejections than allowed, at 0.01 over the cases."""
    return bool(np.isnan(pvalues).any()) or any(
        stats.binom.sf((pvalues <= level).sum() - 1, len(pvalues), most) <= 0.01 / cases
        for level, most in ALLOWED.items()
    )
