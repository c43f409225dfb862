"""Slow, obvious NumPy definitions that the fast kernels are tested against."""

import itertools
import math
from collections import Counter

import numpy as np
from scipy import stats


def cells(x, y, centre):
    """(rows of x, rows of y) in each occupied orthant."""
    in_x, in_y = (Counter(map(bytes, rows >= centre)) for rows in (x, y))
    return [(in_x[code], in_y[code]) for code in in_x | in_y]


def largest_gap(x, y, centres):
    gaps = [abs(a / len(x) - b / len(y)) for c in centres for a, b in cells(x, y, c)]
    return max(gaps, default=0)


def ddks(x, y, combine="mean", centres=None):
    sides = [largest_gap(x, y, rows) for rows in centres or (x, y)]
    return max(sides) if combine == "max" else np.mean(sides)


def vdks(x, y, bins, refine, combine="mean"):
    ranks = stats.rankdata(np.vstack([x, y]), "min", axis=0).astype(int) - 1
    width = math.ceil(len(ranks) / min(bins, len(ranks)))
    centres = ranks // width * width
    corners, sizes = np.unique(centres, axis=0, return_counts=True)
    fullest = np.argsort(-sizes, kind="stable")
    for corner in corners[fullest[np.cumsum(sizes[fullest]) <= refine]]:
        inside = (ranks // width * width == corner).all(axis=1)
        centres[inside] = ranks[inside]
    n = len(x)
    return ddks(ranks[:n], ranks[n:], combine, (centres[:n], centres[n:]))


def ks(a, b):
    return stats.ks_2samp(a, b, method="asymp").statistic


def rdks(x, y):
    pooled = np.vstack([x, y]).astype(float)
    unit = (pooled - pooled.min(0)) / np.where(np.ptp(pooled, 0) > 0, np.ptp(pooled, 0), 1)
    corners = np.vstack([np.zeros(x.shape[1]), np.eye(x.shape[1])])
    return max(ks(*np.split(np.linalg.norm(unit - c, axis=1), [len(x)])) for c in corners)


def log_union_bound(x, y):
    n, m = len(x), len(y)
    every = [cell for centre in np.vstack([x, y]) for cell in cells(x, y, centre)]
    observed = max(abs(a * m - b * n) for a, b in every)
    return log_union_bound_of_sizes(Counter(a + b for a, b in every), n, m, observed)


def log_union_bound_of_sizes(sizes, n, m, observed):
    terms = []
    for size, count in sizes.items():
        a = np.arange(max(0, size - m), min(size, n) + 1)
        a = a[np.abs(a * m - (size - a) * n) >= observed]
        terms.extend(np.log(count) + stats.hypergeom.logpmf(a, n + m, n, size))
    return min(0, np.logaddexp.reduce(terms))


def one_sample_uniform(x):
    """Against the uniform cube, where an orthant's probability is its volume."""
    gaps = []
    for centre, upper in itertools.product(x, itertools.product([False, True], repeat=x.shape[1])):
        volume = np.where(upper, 1 - centre, centre).prod()
        gaps += [abs((side == upper).all(1).mean() - volume) for side in (x >= centre, x > centre)]
    return max(gaps)


def hotelling(x, y):
    n, m, gap = len(x), len(y), x.mean(0) - y.mean(0)
    residuals = np.vstack([x - x.mean(0), y - y.mean(0)])
    within = residuals.T @ residuals / (n + m - 2)
    return n * m / (n + m) * gap @ np.linalg.pinv(within, rcond=1e-10) @ gap


def histogram_kl(x, y):
    pooled = np.vstack([x, y])
    width = 3.49 * pooled.std(0) * len(pooled) ** (-1 / (x.shape[1] + 2))
    bins = np.unique((pooled - pooled.min(0)) // width, axis=0, return_inverse=True)[1].ravel()
    p, q = (np.bincount(part, minlength=bins.max() + 1) + 0.5 for part in np.split(bins, [len(x)]))
    return stats.entropy(p, q)
