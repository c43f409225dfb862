"""How often the 95% intervals of `distance` miss the true distance, and how wide they are.

The true distance is the statistic's definition, summed over the atoms of a discrete law, or over a
fine grid of a continuous one. A case fails if a one-sided binomial test finds more than 7% misses.
Run it as: python -m benchmarks.intervals [--trials K] [STATISTIC ...]
"""

import argparse
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist

import jts
from benchmarks.harness import table_head, table_row
from benchmarks.level import keys
from benchmarks.series import autoregressive

ALLOWED, ATOMS, BANDWIDTH = 0.07, 2048, 1.5


def independent(rng, n, m):
    return rng.random(n), rng.random(m), {}


def paired(rng, n, m):
    x = rng.random(n)
    return x, np.where(rng.random(n) < 0.7, x, rng.random(n)), {"design": jts.Paired()}


def clustered(rng, n, m, size=10):
    ids = [np.arange(rows) // size for rows in (n, m)]
    own = (0.8 * rng.normal(size=len(i))[i] + 0.6 * rng.normal(size=len(i)) for i in ids)
    return *map(stats.norm.cdf, own), {"design": jts.Clusters(*ids)}


def series(rng, n, m):
    own = (autoregressive(rng, rows, 1, 0.8)[:, 0] for rows in (n, m))
    return *map(stats.norm.cdf, own), {"design": jts.Blocks()}


def weighted(rng, n, m, negative=0.0):
    """y is drawn off to one side, and weighted back."""
    y = rng.normal(0.7, size=m)
    weights = np.exp(-0.7 * y) * np.where(rng.random(m) < negative, -1, 1)
    return rng.random(n), stats.norm.cdf(y), {"y_weights": weights}


def heavily_weighted(rng, n, m):
    weights = {"x_weights": rng.lognormal(size=n), "y_weights": rng.lognormal(size=m)}
    return rng.random(n), rng.random(m), weights


def normal(d):
    """Equally likely rows that stand for a Gaussian, in the order of their first column."""
    rows = stats.norm.ppf(stats.qmc.Sobol(d, seed=0).random(ATOMS))
    return rows[rows[:, 0].argsort()]


def shifted(size, d=3):
    return normal(d), normal(d) + size * np.eye(d)[0]


def scaled(size):
    return normal(3), normal(3) * (1 + size)


def lognormal(size):
    return np.exp(normal(3)), np.exp(normal(3) + size / 2)


def contaminated(size):
    return normal(3), normal(3) + 5 * (np.arange(ATOMS)[:, None] % 128 < 16 * size)


def flags(size):
    return 1.0 * (normal(3) > 1.3), 1.0 * (normal(3) > 1.3 - size)


def one_factor(size):
    rows = normal(30) + normal(30)[:, :1]
    return rows, rows + size


@dataclass(frozen=True)
class Case:
    laws: Callable  # from the size of the difference to the atoms of x and of y
    n: int
    m: int
    places: Callable = independent  # uniform numbers that pick the atoms, and the options


CASES = {
    "shift, 1 column": Case(partial(shifted, d=1), 150, 150),
    "shift, 3 columns": Case(shifted, 150, 150),
    "shift, 20 rows": Case(shifted, 20, 20),
    "shift, 30 v 300": Case(shifted, 30, 300),
    "scale": Case(scaled, 150, 150),
    "lognormal": Case(lognormal, 150, 150),
    "a few far rows": Case(contaminated, 150, 150),
    "rare flags": Case(flags, 150, 150),
    "shift, 30 columns": Case(partial(shifted, d=30), 150, 150),
    "one factor, 30 columns": Case(one_factor, 150, 150),
    "pairs": Case(shifted, 150, 150, paired),
    "12 v 24 clusters": Case(shifted, 120, 240, clustered),
    "weights follow the row": Case(shifted, 150, 200, weighted),
    "15% negative weights": Case(shifted, 150, 200, partial(weighted, negative=0.15)),
    "lognormal weights": Case(shifted, 150, 200, heavily_weighted),
    "series": Case(partial(shifted, d=1), 1000, 1000, series),
}
SIZES = {"none": 0, "faint": 0.3, "large": 1.5}


def kernel_truth(kernel, p, q, x, y):
    return kernel(p, p).mean() + kernel(q, q).mean() - 2 * kernel(p, q).mean()


def largest_ks(p, q, x=None, y=None):
    return stats.ks_2samp(p, q, method="asymp").statistic.max()


def orthant_truth(p, q, x, y):
    """Around every atom, and so over all the orthants that more rows could bring."""
    atoms, best = np.vstack([p, q]), 0
    masses = np.repeat(np.float32([1, -1]), ATOMS) / ATOMS
    above = atoms.T[:, None] >= atoms.T[:, :, None]
    for sides in itertools.product([False, True], repeat=p.shape[1]):
        inside = (above == np.array(sides)[:, None, None]).all(axis=0)
        best = max(best, np.abs(inside @ masses).max())
    return best


def radial_truth(p, q, x, y):
    """From the corners of the box around these samples."""
    low, span = np.vstack([x, y]).min(axis=0), np.ptp(np.vstack([x, y]), axis=0)
    corners = np.eye(len(low) + 1, len(low))
    return largest_ks(*(cdist((own - low) / np.where(span, span, 1), corners) for own in (p, q)))


def gaussian(a, b):
    return np.exp(-cdist(a, b, "sqeuclidean") / (2 * BANDWIDTH**2 * a.shape[1]))


def median_truth(p, q, x, y):
    """At the bandwidth that endless samples of these proportions would choose."""
    apart = cdist(*[np.vstack([p, q])] * 2)
    shares = np.repeat([len(x), len(y)], ATOMS)
    weights = np.outer(shares, shares)[apart > 0]
    bandwidth = np.quantile(apart[apart > 0], 0.5, weights=weights, method="inverted_cdf")
    return kernel_truth(lambda a, b: np.exp(-((cdist(a, b) / bandwidth) ** 2) / 2), p, q, x, y)


# name: (a function from the columns to the statistic, the true distance, the most columns)
STATISTICS = {
    "Energy": (lambda d: jts.Energy(True), partial(kernel_truth, lambda a, b: -cdist(a, b)), 30),
    "MMD": (lambda d: jts.MMD(BANDWIDTH * d**0.5), partial(kernel_truth, gaussian), 30),
    "MMD, median": (lambda d: jts.MMD(), median_truth, 30),
    "MarginalKS": (lambda d: jts.MarginalKS(), largest_ks, 30),
    "DDKS": (lambda d: jts.DDKS(), orthant_truth, 3),
    "VDKS": (lambda d: jts.VDKS(), orthant_truth, 3),
    "RDKS": (lambda d: jts.RDKS(), radial_truth, 3),
}


def study(name, case, size, trials):
    """For each trial that was not refused: the truth, the value, and the interval's ends."""
    statistic, truth_of, _ = STATISTICS[name]
    (p, q), rng, found, truth = case.laws(size), np.random.default_rng(0), [], None
    for key in keys(trials):
        of_x, of_y, options = case.places(rng, case.n, case.m)
        x, y = p[(of_x * ATOMS).astype(int)], q[(of_y * ATOMS).astype(int)]
        if truth is None or (truth_of is radial_truth and size):
            truth = truth_of(p, q, x, y) if size else 0.0
        try:
            result = jts.distance(key, x, y, statistic(p.shape[1]), **options)
        except ValueError:  # too few blocks, or effective rows
            continue
        found.append([truth, float(result.value), *np.asarray(result.interval)])
    return np.transpose(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="STATISTIC", default=list(STATISTICS))
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--cases", nargs="*", default=list(CASES))
    arguments = parser.parse_args()
    print("Percent with the truth below + above the interval (its width over the estimate's sd)")
    print("", table_head(["", "", *SIZES]), sep="\n")
    failures, cases = [], len(arguments.names) * len(arguments.cases) * len(SIZES)
    for name, label in itertools.product(arguments.names, arguments.cases):
        if CASES[label].laws(0)[0].shape[1] > STATISTICS[name][2]:
            continue
        cells = [name, label]
        for size in SIZES.values():
            truth, value, low, high = study(name, CASES[label], size, arguments.trials)
            below, above = truth < low, truth > high
            width = (high - low).mean() / value.std()
            cells.append(f"{100 * below.mean():.1f} + {100 * above.mean():.1f} ({width:.1f})")
            misses = (~((low <= truth) & (truth <= high))).sum()
            if stats.binom.sf(misses - 1, len(truth), ALLOWED) <= 0.01 / cases:
                failures.append((name, label, size))
        print(table_row(cells), flush=True)
    if failures:
        raise SystemExit(f"Too many misses: {failures}")
