"""The power of the default test beside MMD-FUSE and the energy test, on other_problems.

The other two get pooled-standardised columns. Run it as: python -m benchmarks.default_power
"""

import jax
import numpy as np

import jts
from benchmarks.harness import table_head, table_row
from benchmarks.other_problems import PROBLEMS

ROWS, TRIALS = 150, 100
TESTS = {"Omnibus": jts.Omnibus(), "MMDFuse": jts.MMDFuse(), "Energy": jts.Energy()}


def rejects(statistic, problem, trial):
    pooled = np.concatenate(problem(np.random.default_rng([ROWS, trial]), ROWS)).astype(float)
    if statistic.name != "Omnibus":
        pooled /= np.where(pooled.std(axis=0) > 0, pooled.std(axis=0), 1)
    key = jax.random.key(trial)
    result = jts.permutation_test(key, *np.split(pooled, 2), statistic, n_permutations=199)
    return float(result.pvalue) <= 0.05


if __name__ == "__main__":
    print(table_head(["problem", *TESTS]))
    for name, problem in PROBLEMS.items():
        rejections = (sum(rejects(s, problem, t) for t in range(TRIALS)) for s in TESTS.values())
        print(table_row([name, *(f"{count / TRIALS:.2f}" for count in rejections)]), flush=True)
