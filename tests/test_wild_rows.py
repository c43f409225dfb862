"""A few wild rows, such as codes for missing data, leave a statistic its float64 value."""

import itertools
from functools import partial

import numpy as np
import pytest
import reference
from support import KEY, normal_pair, slow

import jts

CODES = (9999999, -9999999, 1e30)
PLACES = {
    "a cell": lambda x, y: [x[3, :1]],
    "a row": lambda x, y: [y[5]],
    "cells in both samples": lambda x, y: [x[:2, :1], y[4:6, :1]],
    "rows in both samples": lambda x, y: [x[:2], y[4:5]],
}


def spoiled(d, shift=0.7):
    for code, place in itertools.product(CODES, PLACES):
        x, y = (sample.astype(float) for sample in normal_pair(60, 50, d, shift))
        for cells in PLACES[place](x, y):
            cells[:] = code
        yield x, y, f"{code} in {place}"


def drawn_in(definition):
    """For a value that has its limit long before 1e30, where float64 itself would lose it."""
    return lambda x, y: definition(x.clip(max=1e7), y.clip(max=1e7))


def unbiased_energy(x, y):
    """One wild row cancels out of it, and several do not."""
    definition = partial(reference.energy, unbiased=True)
    alone = (np.vstack([x, y]) > 1e7).any(axis=1).sum() == 1
    return (drawn_in(definition) if alone else definition)(x, y)


def hotelling(x, y):
    """By least squares, since the covariance itself would be singular up to rounding."""
    pooled, side = np.vstack([x, y]), np.arange(len(x) + len(y)) < len(x)
    left = np.linalg.lstsq(np.c_[pooled, np.ones(len(side))], side, rcond=None)[1][0]
    return (len(side) - 2) * (side.var() * len(side) / left - 1)


DEFINITIONS = {
    "mmd": (jts.MMD(), reference.mmd),
    "energy": (jts.Energy(), reference.energy),
    "unbiased energy": (jts.Energy(unbiased=True), unbiased_energy),
    "laplace": (jts.MMD(family="laplace"), partial(reference.mmd, family="laplace")),
    "mmd-fuse": (jts.MMDFuse(), reference.mmd_fuse),
    "mmd, all rows as landmarks": (jts.MMD(landmarks=128), reference.mmd),
    "energy, all rows as landmarks": (jts.Energy(landmarks=128), reference.energy),
    "hotelling": (jts.Hotelling(), drawn_in(hotelling)),
    "rdks": (jts.RDKS(), drawn_in(reference.rdks)),
    "histogram KL": (jts.HistogramKL(), reference.histogram_kl),
}


@pytest.mark.parametrize("d", [3, 20])
@pytest.mark.parametrize("name", ["mmd", *map(slow, list(DEFINITIONS)[1:])])
def test_the_value_is_that_of_float64(name, d):
    statistic, definition = DEFINITIONS[name]
    found, expected = {}, {}
    for x, y, label in spoiled(d):
        found[label], expected[label] = float(statistic(x, y, key=KEY)), definition(x, y)
    assert found == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("statistic", [jts.MMD(), slow(jts.MMD(landmarks=32))], ids=repr)
def test_a_shift_is_still_found(statistic):
    for x, y, label in spoiled(20):
        assert jts.permutation_test(KEY, x, y, statistic, n_permutations=99).at_floor, label
