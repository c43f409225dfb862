"""Kinds of difference, on which the priors of the default test are fitted.

Each maps (rng, n) to two NumPy samples of n rows.
"""

from functools import cache

import numpy as np
from scipy import ndimage, signal, stats
from sklearn import datasets


def one_column(rng, n):
    return rng.normal(size=n), rng.normal(0.4, size=n)


def two_humps(rng, n):
    return rng.normal(size=n), 0.88 * rng.choice([-1, 1], n) + 0.475 * rng.normal(size=n)


def mixed_signs(rng, n):
    return rng.normal(size=(n, 12)), rng.normal(0.18 * rng.choice([-1, 1], 12), size=(n, 12))


def cauchy_shift(rng, n):
    return rng.standard_cauchy((n, 4)), rng.standard_cauchy((n, 4)) + 0.45 * rng.choice([-1, 1], 4)


def against_the_grain(rng, n):
    """A small shift in a direction along which strongly correlated columns barely vary."""
    x, y = rng.normal(size=(2, n, 1)) + 0.2 * rng.normal(size=(2, n, 12))
    return x, y + np.r_[0.09, -0.09, np.zeros(10)]


def one_spread(rng, n):
    return rng.normal(size=(n, 30)), rng.normal(size=(n, 30)) * np.r_[1.5, np.ones(29)]


def one_correlation(rng, n):
    x, y = rng.normal(size=(2, n, 12))
    y[:, 3] = 0.55 * y[:, 9] + np.sqrt(1 - 0.55**2) * y[:, 3]
    return x, y


def curved_dependence(rng, n):
    x, y = rng.normal(size=(2, n, 4))
    for sample, parent in ((x, rng.normal(size=n)), (y, y[:, 0])):
        sample[:, 1] = 0.5 * parent**2 + 0.8 * sample[:, 1]
    return x, y


def ripple(rng, n):
    x, y = rng.random((2, 4 * n, 2))
    kept = 2 * rng.random(4 * n) < 1 + np.prod(np.sin(4 * np.pi * y), axis=1)
    return x[:n], y[kept][:n]


def outliers(rng, n):
    x, y = rng.normal(size=(2, n, 5))
    return x, y * np.where(rng.random((n, 1)) < 0.07, 3.5, 1)


def dropped_mode(rng, n):
    centres = 4 * rng.normal(size=(10, 5))
    return tuple(centres[rng.integers(k, size=n)] + rng.normal(size=(n, 5)) for k in (10, 9))


def thin_ring(rng, n):
    def draw(width):
        angle, radius = 2 * np.pi * rng.random(n), rng.normal(1, width, n)
        return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)

    return draw(0.1), draw(0.055)


def sparse_flags(rng, n):
    rates = np.r_[np.full(3, 0.15), np.full(27, 0.04)]
    return rng.random((n, 30)) < 0.04, rng.random((n, 30)) < rates


def overdispersed(rng, n):
    return rng.poisson(3, (n, 5)), rng.poisson(rng.gamma(5, 0.6, (n, 5)))


def wide_shift(rng, n):
    return rng.normal(size=(n, 200)), rng.normal(0.07 * rng.normal(size=200), size=(n, 200))


def flipped_correlation(rng, n):
    """The pooled sample shows no correlation at all."""
    x, y = rng.normal(size=(2, n, 5))
    for sample, correlation in ((x, 0.25), (y, -0.25)):
        sample[:, 1] = correlation * sample[:, 0] + np.sqrt(1 - correlation**2) * sample[:, 1]
    return x, y


def shift_beside_modes(rng, n):
    """The pooled sample has plain clusters, and the difference has nothing to do with them."""
    x, y = rng.normal(size=(2, n, 4)) + rng.choice([-6, 6], (2, n, 4)) * [1, 1, 0, 0]
    return x, y + np.array([0, 0, 0.35, -0.35])


def hole(rng, n):
    x, y = rng.random((2, 2 * n, 2))
    return x[:n], y[np.linalg.norm(y - [0.3, 0.6], axis=1) > 0.2][:n]


def moved_mode(rng, n):
    centres = 5 * rng.normal(size=(6, 4))
    moved = centres + np.outer(np.eye(6)[0], [0.8, -0.8, 0.8, 0])
    return tuple(c[rng.integers(6, size=n)] + rng.normal(size=(n, 4)) for c in (centres, moved))


def signed_factor(rng, n):
    factor = rng.normal(size=(n, 1)) * rng.choice([-1, 1], 12)
    return rng.normal(size=(n, 12)), np.sqrt(0.86) * rng.normal(size=(n, 12)) + 0.14**0.5 * factor


def broken_law(rng, n):
    """The last column is the length of the others, but in y one of those is scaled by 3%."""
    parts = rng.normal(size=(2, n, 3))
    x, y = np.dstack([parts, np.linalg.norm(parts, axis=2) + 0.01 * rng.normal(size=(2, n))])
    return x, y * [1.03, 1, 1, 1]


def linked_spread(rng, n):
    x, y = rng.normal(size=(2, n, 5))
    for sample, parent in ((x, rng.normal(size=n)), (y, y[:, 0])):
        sample[:, 1] *= np.exp(0.5 * parent)
    return x, y


def three_way(rng, n):
    x, y = rng.normal(size=(2, n, 4))
    y[:, 2] *= np.where(rng.random(n) < 0.6, np.sign(y[:, :3].prod(axis=1)), 1)
    return x, y


def tail_dependence(rng, n):
    """A t copula against independence, with the same normal columns."""
    heavy = rng.normal(size=(n, 5)) / np.sqrt(rng.chisquare(3, (n, 1)) / 3)
    return rng.normal(size=(n, 5)), stats.norm.ppf(stats.t.cdf(heavy, 3))


def clipped_sensor(rng, n):
    x, y = rng.normal(size=(2, n, 5))
    return x, np.minimum(y, [1.3, 9, 9, 9, 9])


def coarse_rounding(rng, n):
    x, y = rng.normal(size=(2, n, 5))
    y[:, 0] = np.round(4 * y[:, 0]) / 4
    return x, y


def autocorrelation(rng, n):
    def series(memory):
        steps = np.sqrt(1 - memory**2) * rng.normal(size=(n, 230))
        return signal.lfilter([1], [1, -memory], steps)[:, 30:]

    return series(0.5), series(0.53)


def slight_blur(rng, n):
    x, y = (
        ndimage.gaussian_filter(rng.normal(size=(n, 16, 16)), width, axes=(1, 2)) * width
        for width in (1, 1.02)
    )
    return x, y


def wide_scale(rng, n):
    return rng.normal(size=(n, 200)), rng.normal(scale=1.025, size=(n, 200))


@cache
def _digits():
    return datasets.load_digits(return_X_y=True)


def extra_digit(rng, n):
    images, digit = _digits()
    others = rng.permutation(images[digit != 3])
    threes = rng.permutation(images[digit == 3])[: rng.binomial(n, 0.13)]
    return others[:n], np.vstack([threes, others[n : 2 * n - len(threes)]])


def all_columns_up(rng, n):
    return rng.normal(size=(n, 5)), rng.normal(0.2, size=(n, 5))


def slower_clocks(rng, n):
    return rng.gamma(2, 1, (n, 4)), rng.gamma(2, 1.18, (n, 4))


def common_cause_up(rng, n):
    x, y = rng.normal(size=(2, n, 1)) + rng.gamma(2, rng.uniform(0.2, 0.8, 12), (2, n, 12))
    return x, y + 0.35


def all_spreads(rng, n):
    return rng.normal(size=(n, 5)), rng.normal(scale=1.17, size=(n, 5))


def one_shift(rng, n):
    return rng.normal(size=(n, 30)), rng.normal(size=(n, 30)) + 0.55 * np.eye(30)[rng.integers(30)]


def new_factor(rng, n):
    return rng.normal(size=(n, 12)), 0.95 * rng.normal(size=(n, 12)) + 0.31 * rng.normal(
        size=(n, 1)
    )


def shared_noise(rng, n):
    return 0.4 * rng.random((n, 1)) + 0.7 * rng.random((n, 4)), 0.4 * rng.random(
        (n, 4)
    ) + 0.7 * rng.random((n, 4))


def varying_volume(rng, n):
    return rng.normal(size=(n, 12)), rng.normal(size=(n, 12)) * rng.lognormal(-0.04, 0.2, (n, 1))


def stuck_rows(rng, n):
    x, y = rng.normal(size=(2, n, 4))
    return x, np.where(rng.random((n, 1)) < 0.06, rng.normal(size=4) + 0.15 * y, y)


def tighter_mode(rng, n):
    centres, mode = 15 * rng.normal(size=(5, 2)), rng.integers(5, size=(2, n))
    spreads = np.where((mode == 0) & [[False], [True]], 0.55, 1)[..., None]
    return centres[mode] + spreads * rng.normal(size=(2, n, 2))


def tilted_modes(rng, n):
    angle, mode = np.arange(7) * 2 * np.pi / 7, rng.integers(7, size=(2, n))
    noise, tilt = rng.normal(size=(2, n, 2)), rng.uniform(-0.8, 0.8, 7)[mode] * [[0], [1]]
    noise[..., 1] = tilt * noise[..., 0] + np.sqrt(1 - tilt**2) * noise[..., 1]
    return 8 * np.c_[np.cos(angle), np.sin(angle)][mode] + noise


def _enlarged(rng, images):
    """Digits at 16 x 16, each moved by up to a pixel."""
    large = np.kron(images.reshape(-1, 8, 8), np.ones((2, 2)))
    moves = rng.integers(-1, 2, (len(large), 2))
    moved = np.stack(
        [np.roll(image, move, (0, 1)) for image, move in zip(large, moves, strict=True)]
    )
    return ndimage.gaussian_filter(moved, 0.6, axes=(1, 2)).round()


def extra_large_digit(rng, n):
    images, digit = _digits()
    extra = digit == rng.integers(10)
    others, added = rng.permutation(images[~extra]), rng.permutation(images[extra])
    added = added[: rng.binomial(n, 0.2)]
    return _enlarged(rng, others[:n]), _enlarged(
        rng, np.vstack([added, others[n : 2 * n - len(added)]])
    )


@cache
def _photographs():
    return [image.mean(axis=2) for image in datasets.load_sample_images().images]


def other_photograph(rng, n):
    """Patches with their brightness taken out, of which a share in y come from a second picture."""

    def patches(sources):
        corners = rng.integers(380, size=(n, 2)) * [1, 1.5]
        cut = np.stack([
            _photographs()[k][i : i + 48 : 3, j : j + 48 : 3]
            for k, (i, j) in zip(sources, corners.astype(int), strict=True)
        ])  # fmt: skip
        return cut - cut.mean(axis=(1, 2), keepdims=True) + rng.normal(0, 8, cut.shape)

    return patches(np.zeros(n, int)), patches(rng.binomial(1, 0.4, n))


PROBLEMS = (
    one_column, two_humps, mixed_signs, cauchy_shift, against_the_grain, one_spread,
    one_correlation, curved_dependence, ripple, outliers, dropped_mode, thin_ring, sparse_flags,
    overdispersed, wide_shift, flipped_correlation, shift_beside_modes, hole, moved_mode,
    signed_factor, broken_law, linked_spread, three_way, tail_dependence, clipped_sensor,
    coarse_rounding, autocorrelation, slight_blur, wide_scale, extra_digit, all_columns_up,
    slower_clocks, common_cause_up, all_spreads, one_shift, new_factor, shared_noise,
    varying_volume, stuck_rows, tighter_mode, tilted_modes, extra_large_digit, other_photograph,
)  # fmt: skip
