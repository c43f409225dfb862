"""Samples that only a statistic which follows the design can tell apart."""

import numpy as np

import jts


def confounded_sites(rows, shift, columns, seed=0):
    """Sites 2 sd apart hold 80% and 20% of x, and y the reverse. y is shifted towards x."""
    in_x = (np.arange(rows) >= 0.8 * rows).astype(int)
    x, y = np.random.default_rng(seed).normal(size=(2, rows, columns))
    x, y = x + 2 * in_x[:, None], y + 2 * (1 - in_x[:, None]) - shift
    return np.float32(x), np.float32(y), jts.Strata(in_x, 1 - in_x)


def close_pairs(rows, shift, columns, seed=0):
    """y = x + 0.001 (noise + shift)."""
    x, noise = np.random.default_rng(seed).normal(size=(2, rows, columns))
    return np.float32(x), np.float32(x + 0.001 * (noise + shift))
