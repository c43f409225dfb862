"""The smallest share of changed rows that each test finds in real tables.

Each sample has 300 rows. The score is the share of y's rows that must be changed for 80% power at
level 0.05, so smaller is better; 1 means 1 or more. No table here was used to fit the default.
Run it as: python -m benchmarks.tables [--tests NAME ...] [WORD ...]
"""

import argparse
import warnings
from functools import partial
from statistics import geometric_mean

import jax
import numpy as np
import pandas as pd
from scipy import stats
from scipy.stats import norm

import jts
from benchmarks.harness import table_head, table_row
from benchmarks.table_problems import FAULTS, fault_problem, numbers, read, subgroup_problem

PERMUTATIONS = 199
TABLES = [
    "AER/CollegeDistance", "AER/NMES1988", "carData/GSSvocab", "DAAG/nassCDS", "Ecdat/Computers",
    "Ecdat/MedExp", "ggplot2/diamonds", "ISLR/Wage", "modeldata/credit_data", "modeldata/cells",
    "modeldata/mlc_churn", "nycflights13/weather", "openintro/email", "openintro/yrbss",
    "psych/bfi", "survival/flchain",
]  # fmt: skip


def problems():
    """Two for each table: rows of another real subgroup, and one of three faults."""
    for i, name in enumerate(TABLES):
        frame, split, rng = read(name)
        fault = FAULTS[i % 3]
        yield f"{name} subgroup", subgroup_problem(frame, split)
        yield f"{name} {fault.__name__}", fault_problem(frame, fault, rng)


def share_needed(test, problem, trials=80):
    """Each trial is placed at the current estimate, under power = Phi(-1.645 + 2.487 r^1.5)."""
    grid = np.geomspace(0.004, 3, 300)
    belief, share = np.zeros_like(grid), 0.4
    for trial in range(trials):
        rows = problem.draw(np.random.default_rng([trial, problem.clean]), share)
        power = np.minimum(norm.cdf(-1.645 + 2.487 * (share / grid) ** 1.5), 0.99)
        belief += np.log(power if test(problem, *rows, trial) <= 0.05 + 1e-6 else 1 - power)
        share = min(1.0, np.exp(np.average(np.log(grid), weights=np.exp(belief - belief.max()))))
    return round(float(share), 3)


def pvalue(x, y, seed, *statistic):
    key = jax.random.key(seed)
    return float(jts.permutation_test(key, x, y, *statistic, n_permutations=PERMUTATIONS).pvalue)


def default(problem, in_x, in_y, seed):
    return pvalue(problem.frame.iloc[in_x], problem.frame.iloc[in_y], seed)


def kernel_test(statistic, problem, in_x, in_y, seed):
    """On dummies and gap flags, standardised over the pool."""
    pooled = problem.encoded[np.r_[in_x, in_y]]
    pooled = pooled / np.where(pooled.std(axis=0) > 0, pooled.std(axis=0), 1)
    return pvalue(*np.split(pooled, 2), seed, statistic)


def per_column(problem, in_x, in_y, seed):
    """As drift tools do: KS for numbers, chi-squared for flags, text and gaps, and Bonferroni."""
    frame, side = problem.frame.iloc[np.r_[in_x, in_y]], np.arange(2 * len(in_x)) < len(in_x)

    def chi_squared(values):
        counts = stats.contingency.crosstab(side, pd.factorize(values)[0]).count
        return stats.chi2_contingency(counts).pvalue

    pvalues, continuous = [], numbers(frame)
    for name, column in frame.items():
        if name in continuous:
            pvalues.append(stats.ks_2samp(column[side].dropna(), column[~side].dropna()).pvalue)
        if name not in continuous or column.hasnans:
            pvalues.append(chi_squared(column.isna() if name in continuous else column))
    return np.nanmin(pvalues) * len(pvalues)


def boosting(problem, in_x, in_y, seed):
    """60 LightGBM trees on half the rows, and a rank test of the other half's scores."""
    import lightgbm

    (x, held_x), (y, held_y) = (np.array_split(problem.encoded[rows], 2) for rows in (in_x, in_y))
    rows = lightgbm.Dataset(np.vstack([x, y]), np.arange(len(x) + len(y)) < len(x))
    trees = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, rows, 60)
    scores = trees.predict(held_x), trees.predict(held_y)
    return stats.mannwhitneyu(*scores, alternative="greater").pvalue


TESTS = {
    "jts": default,
    "MMD-FUSE": partial(kernel_test, jts.MMDFuse()),
    "energy": partial(kernel_test, jts.Energy()),
    "per column": per_column,
    "boosting": boosting,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "words", nargs="*", metavar="WORD", help="only problems with one in their name"
    )
    parser.add_argument("--tests", nargs="*", choices=TESTS, default=list(TESTS))
    warnings.filterwarnings("ignore", "ks_2samp: Exact")  # SciPy then uses its approximation
    arguments, rows = parser.parse_args(), []
    print(table_head(["problem", *arguments.tests]))
    for name, problem in problems():
        if any(word in name for word in arguments.words or [""]):
            rows.append([share_needed(TESTS[test], problem) for test in arguments.tests])
            print(table_row([name, *rows[-1]]), flush=True)
    print(table_row(["geometric mean", *map(geometric_mean, zip(*rows, strict=True))]))
    if len(arguments.tests) > 1:
        best = geometric_mean(min(row[1:]) / row[0] for row in rows)
        print(f"The best of the others on each problem needs {best:.2f} times the first's share.")
