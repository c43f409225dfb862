"""How often `monitor` raises a false alarm over 52 batches, and what it detects in one.

A stream's reference and batches are cut from one run. A case fails if a one-sided binomial test
finds false alarms in more than 7% of streams. Run it as: python -m benchmarks.drift [--streams K]
"""

import argparse
from functools import partial

import jax
import numpy as np
import pandas as pd
from scipy import stats

import jts
from benchmarks.harness import KEY, table_head, table_row
from benchmarks.level import ALLOWED
from benchmarks.series import autoregressive, metropolis, slow_variance

HORIZON, COLUMNS = 52, 3


def ar(correlation):
    return partial(autoregressive, correlation=correlation)


def rare_flags(rng, rows, d):
    return 1.0 * (rng.random((rows, d)) < 0.02)


def heavy_series(rng, rows, d):
    return stats.t.ppf(stats.norm.cdf(autoregressive(rng, rows, d, 0.9)), 2)


def days(rng, rows, d):
    """A daily cycle, a level for each day, and noise."""
    hour = np.arange(rows)[:, None]
    level = rng.normal(size=(rows // 24 + 1, d))[hour[:, 0] // 24]
    return np.sin(2 * np.pi * hour / 24) + 0.3 * level + rng.normal(size=(rows, d))


def regimes(rng, rows, d):
    """Levels, of which the rarest has a tenth of the rows, that last 10 rows on average."""
    run = np.cumsum(rng.random((rows, d)) < 0.1, axis=0)
    return 1.0 * np.take_along_axis(rng.choice(3, (rows + 1, d), p=[0.6, 0.3, 0.1]), run, axis=0)


# name: (a function of (rng, rows, d), the reference's rows, a batch's)
NULLS = {
    "independent": (ar(0), 950, 50),
    "independent, rare flags": (rare_flags, 950, 50),
    "AR 0.5": (ar(0.5), 950, 50),
    "AR 0.9": (ar(0.9), 950, 50),
    "AR 0.98": (ar(0.98), 950, 50),
    "AR 0.9, heavy tails": (heavy_series, 950, 50),
    "Metropolis": (partial(metropolis, step=0.6), 950, 50),
    "slow variance": (slow_variance, 950, 50),
    "daily cycle and day effects": (days, 950, 50),
    "lasting levels": (regimes, 950, 50),
    "AR 0.8, 10 columns": (lambda rng, rows, d: autoregressive(rng, rows, 10, 0.8), 950, 50),
    "AR 0.3, 190 v 190": (ar(0.3), 190, 190),
    "AR 0.8, 190 v 190": (ar(0.8), 190, 190),
}


@jax.jit
def alerts(reference, batches):
    return jts.monitor(KEY, reference, batches, horizon=HORIZON).alerts


def false_alarms(null, streams):
    (draw, n, m), rng = NULLS[null], np.random.default_rng(list(NULLS).index(null))
    runs = (draw(rng, n + HORIZON * m, COLUMNS) for _ in range(streams))
    return np.array([np.any(alerts(run[:n], run[n:].reshape(HORIZON, m, -1))) for run in runs])


def table(rng, rows, correlation):
    """Two related numbers, gaps and text."""
    a, b, c, e = autoregressive(rng, rows, 4, correlation).T
    price = np.where(e > 1.3, np.nan, 1e4 * np.exp(0.9 * a + 0.44 * b))
    return pd.DataFrame(
        {"size": a, "price": price, "kind": np.array([*"abcd"])[np.digitize(c, [-1, 0, 1])]}
    )


# name: (what happens to a batch, the columns that may be named)
FAULTS = {
    "none": (lambda f: f, []),
    "shift of 1 sd": (lambda f: f.assign(size=f["size"] + 1), ["size"]),
    "shift of 4 sd": (lambda f: f.assign(size=f["size"] + 4), ["size"]),
    "wrong unit": (lambda f: f.assign(price=f.price * 1000), ["price"]),
    "half empty": (lambda f: f.assign(size=f["size"].where(f.index % 2 == 0)), ["size"]),
    "new level in half": (lambda f: f.assign(kind=f.kind.where(f.index % 2 == 0, "z")), ["kind"]),
    "bad join": (lambda f: f.assign(size=f["size"].to_numpy()[::-1]), ["size", "price"]),
}
SETTINGS = ((0, 20), (0, 100), (0.8, 20), (0.8, 100))  # the correlation, and a batch's rows


def detected(correlation, m, trials, n=1900):
    """For each fault, the share of batches that alert and name no other column."""
    rng, found = np.random.default_rng(0), []
    for _ in range(trials):
        run = table(rng, n + m, correlation)
        batches = [change(run[n:]) for change, _ in FAULTS.values()]
        changed = jts.monitor(KEY, run[:n], batches, horizon=HORIZON).changed
        each = zip(changed, FAULTS.values(), strict=True)
        found.append([bool(own) and (not right or {*own} <= {*right}) for own, (_, right) in each])
    return np.mean(found, axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nulls", nargs="*", default=list(NULLS))
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--trials", type=int, default=50)
    arguments, failures = parser.parse_args(), []
    print(table_head(["", "percent of streams with a false alarm"]))
    for null in arguments.nulls:
        raised = false_alarms(null, arguments.streams)
        print(table_row([null, 100 * raised.mean()]), flush=True)
        if stats.binom.sf(raised.sum() - 1, len(raised), ALLOWED[0.05]) <= 0.01 / len(NULLS):
            failures.append(null)
    if arguments.trials:
        print(
            "", table_head(["percent named", *(f"AR {r}, {m} rows" for r, m in SETTINGS)]), sep="\n"
        )
        shares = np.transpose([detected(*setting, arguments.trials) for setting in SETTINGS])
        for fault, own in zip(FAULTS, shares, strict=True):
            print(table_row([fault, *(100 * own)]))
    if failures:
        raise SystemExit(f"Too many false alarms: {failures}")
