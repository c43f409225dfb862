"""`Blocks()` on series that share one law, and its power on independent rows.

A case fails if a one-sided binomial test finds more than 7% rejections at level 0.05, or more than
2% at 0.01. Run it as: python -m benchmarks.series [--trials K] [STATISTIC ...]
"""

import argparse
from functools import partial

import numpy as np
from scipy.signal import lfilter

import jts
from benchmarks.harness import table_head, table_row
from benchmarks.level import TESTS, keys, rates, too_many

BURN_IN = 500


def autoregressive(rng, rows, d, correlation):
    noise = rng.normal(size=(rows + BURN_IN, d)) * np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise, axis=0)[BURN_IN:]


def metropolis(rng, rows, d, step):
    """A random walk on a standard Gaussian. Refused steps repeat a row."""
    chain, now = np.empty((rows, d)), rng.normal(size=d)
    moves, bars = step * rng.normal(size=(rows, d)), 2 * rng.exponential(size=rows)
    for t in range(rows):
        proposed = now + moves[t]
        chain[t] = now = proposed if proposed @ proposed - now @ now < bars[t] else now
    return chain


def slow_variance(rng, rows, d):
    return rng.normal(size=(rows, d)) * np.exp(autoregressive(rng, rows, 1, 0.98) / 2)


def one_slow_column(rng, rows, d):
    return np.hstack([rng.normal(size=(rows, d - 1)), autoregressive(rng, rows, 1, 0.95)])


# name: (a function of (rng, rows, d), n, m, d)
NULLS = {
    "AR 0.2, 200 rows": (partial(autoregressive, correlation=0.2), 200, 200, 3),
    "AR 0.5, 200 rows": (partial(autoregressive, correlation=0.5), 200, 200, 3),
    "AR 0.9, 500 rows": (partial(autoregressive, correlation=0.9), 500, 500, 3),
    "AR 0.9": (partial(autoregressive, correlation=0.9), 2000, 2000, 3),
    "AR 0.9, 20 columns": (partial(autoregressive, correlation=0.9), 1000, 1000, 20),
    "AR 0.98": (partial(autoregressive, correlation=0.98), 4000, 4000, 3),
    "AR 0.8, 1,700 v 300": (partial(autoregressive, correlation=0.8), 1700, 300, 3),
    "Metropolis": (partial(metropolis, step=0.6), 2000, 2000, 3),
    "slow variance": (slow_variance, 2000, 2000, 3),
    "one slow column": (one_slow_column, 2000, 2000, 3),
}


def null_pvalues(test, null, trials):
    """Those of the trials that were not refused."""
    draw, n, m, d = NULLS[null]
    rng, pvalues = np.random.default_rng(list(NULLS).index(null)), []
    for key in keys(trials):
        try:
            pvalues.append(test(key, draw(rng, n, d), draw(rng, m, d), design=jts.Blocks()))
        except ValueError:
            continue
    return np.array(pvalues)


def powers(test, trials, rows=500):
    """With `Blocks()` and without, on independent rows with one column shifted."""
    rng = np.random.default_rng(0)
    pairs = [rng.normal(size=(2, rows, 3)) + np.diag([0, 0.2, 0])[:2, None] for _ in range(trials)]
    return [
        np.mean([test(k, *p, design=d) <= 0.05 for k, p in zip(keys(trials), pairs, strict=True)])
        for d in (jts.Blocks(), None)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="STATISTIC", default=list(TESTS))
    parser.add_argument("--trials", type=int, default=500)
    arguments = parser.parse_args()
    print("Percent rejected at 0.05 / at 0.01", table_head(["", *arguments.names]), sep="\n\n")
    failures = []
    for null in NULLS:
        cells = [null]
        for name in arguments.names:
            pvalues = null_pvalues(TESTS[name], null, arguments.trials)
            refused = 1 - len(pvalues) / arguments.trials
            cells.append(rates(pvalues) + f", {refused:.0%} refused" * (refused >= 0.005))
            failures += [(name, null)] * too_many(pvalues, len(NULLS) * len(arguments.names))
        print(table_row(cells), flush=True)
    both = (powers(TESTS[name], arguments.trials) for name in arguments.names)
    print(table_row(["power, with and without", *(f"{a:.2f}, {b:.2f}" for a, b in both)]))
    if failures:
        raise SystemExit(f"Too many rejections: {failures}")
