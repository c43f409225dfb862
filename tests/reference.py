"""Slow, obvious NumPy definitions that the fast kernels are tested against."""

import itertools
import math
from collections import Counter

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist, pdist
from scipy.special import logsumexp

METRICS = {"gaussian": "euclidean", "laplace": "cityblock"}


def cells(x, y, centre):
    """(rows of x, rows of y) in each occupied orthant."""
    in_x, in_y = (Counter(map(bytes, rows >= centre)) for rows in (x, y))
    return [(in_x[code], in_y[code]) for code in in_x | in_y]


def largest_gap(x, y, centres):
    gaps = [abs(a / len(x) - b / len(y)) for c in centres for a, b in cells(x, y, c)]
    return max(gaps, default=0)


def ddks(x, y, combine="max", centres=None):
    sides = [largest_gap(x, y, rows) for rows in centres or (x, y)]
    return max(sides) if combine == "max" else np.mean(sides)


def vdks(x, y, bins, refine, combine="max"):
    pooled, n = np.vstack([x, y]), len(x)
    width = math.ceil(len(pooled) / min(bins, len(pooled)))
    voxels = np.transpose([slabs(column, width) for column in pooled.T])
    centres = pooled.copy()
    corners, sizes = np.unique(voxels, axis=0, return_counts=True)
    fullest = np.argsort(-sizes, kind="stable")
    for corner in corners[fullest[np.cumsum(sizes[fullest]) > refine]]:
        lowest = [pooled[voxels[:, j] == slab, j].min() for j, slab in enumerate(corner)]
        centres[(voxels == corner).all(axis=1)] = lowest
    return ddks(x, y, combine, (centres[:n], centres[n:]))


def slabs(column, width):
    """The last slab that a value has to itself, or else the first in which it stands."""
    ascending = np.sort(column)
    held = [set(ascending[start : start + width]) for start in range(0, len(column), width)]

    def slab(value):
        own = [k for k, values in enumerate(held) if values == {value}]
        return own[-1] if own else next(k for k, values in enumerate(held) if value in values)

    return [slab(value) for value in column]


def stratified_masses(labels, strata):
    """1/n on x and -1/m on y, less their mean over the labellings that keep to the strata."""
    chances = np.array([labels[strata == stratum].mean() for stratum in strata])
    return (labels - chances) * len(labels) / labels.sum() / (~labels).sum()


def orthants(pooled):
    """Every occupied orthant of every centre, as a row of flags."""
    codes = [np.unique(pooled >= centre, axis=0, return_inverse=True)[1] for centre in pooled]
    return np.vstack([code.ravel() == np.arange(code.max() + 1)[:, None] for code in codes])


def half_lines(pooled):
    return np.vstack([column >= column[:, None] for column in pooled.T])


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
    scott = 3.49 * pooled.std(0) * len(pooled) ** (-1 / (x.shape[1] + 2))
    width = np.minimum(scott, np.ptp(pooled, axis=0))
    bins = np.unique((pooled - pooled.min(0)) // width, axis=0, return_inverse=True)[1].ravel()
    p, q = (np.bincount(part, minlength=bins.max() + 1) + 0.5 for part in np.split(bins, [len(x)]))
    return stats.entropy(p, q)


def quantiles(pooled, family, shares):
    distances = pdist(pooled, METRICS[family])
    return np.quantile(distances[distances > 0], shares, method="inverted_cdf")


def gram(pooled, family, bandwidth):
    scaled = cdist(pooled, pooled, METRICS[family]) / bandwidth
    return np.exp(-(scaled**2) / 2 if family == "gaussian" else -scaled) - np.eye(len(pooled))


def unbiased_mmd(off_diagonal, n):
    xx, yy, m = off_diagonal[:n, :n].sum(), off_diagonal[n:, n:].sum(), len(off_diagonal) - n
    return xx / n / (n - 1) + yy / m / (m - 1) - 2 * off_diagonal[:n, n:].mean()


def mmd(x, y, family="gaussian"):
    pooled = np.vstack([x, y])
    return unbiased_mmd(gram(pooled, family, quantiles(pooled, family, 0.5)), len(x))


def mmd_fuse(x, y):
    pooled, values, pairs = np.vstack([x, y]), [], math.perm(min(len(x), len(y)), 2)
    for family in METRICS:
        low, high = quantiles(pooled, family, [0.05, 0.95])
        for bandwidth in np.linspace(low / 2, 2 * high, 10):
            kernel = gram(pooled, family, bandwidth)
            values.append(unbiased_mmd(kernel, len(x)) / np.sqrt((kernel**2).sum() / pairs))
    return logsumexp(np.sqrt(pairs) * np.array(values), b=1 / 20)


def energy(x, y, unbiased=False):
    within = (cdist(z, z).sum() / len(z) / (len(z) - unbiased) for z in (x, y))
    return 2 * cdist(x, y).mean() - sum(within)
