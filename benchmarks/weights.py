"""Tests of weighted samples that share one law, and their power beside that of unweighting.

A case fails if a one-sided binomial test finds more than 7% rejections at level 0.05, or more than
2% at 0.01. Run it as: python -m benchmarks.weights [--trials K] [--events FILE] [STATISTIC ...]
"""

import argparse
from functools import partial

import numpy as np

from benchmarks.harness import table_head, table_row
from benchmarks.level import TESTS, keys, rates, too_many


def plain(rng, rows, d=3):
    return rng.normal(size=(rows, d)), None


def shifted(rng, rows, d=3, by=0.7):
    """Drawn off to one side, and weighted back to a standard Gaussian."""
    centre = by * np.eye(d)[0] if d < 10 else np.full(d, by / np.sqrt(d))
    events = rng.normal(size=(rows, d)) + centre
    return events, np.exp(-events @ centre)


def wide(rng, rows, scale=1.5):
    events = scale * rng.normal(size=(rows, 3))
    return events, np.exp(-(events**2).sum(axis=1) * (1 - scale**-2) / 2)


def correlated(rng, rows, r=0.5):
    a, b, c = rng.normal(size=(3, rows))
    b = r * a + np.sqrt(1 - r**2) * b
    return np.stack([a, b, c], axis=1), np.exp(((b - r * a) ** 2 / (1 - r**2) - b**2) / 2)


def heavy(rng, rows):
    return plain(rng, rows)[0], rng.lognormal(sigma=1.3, size=rows)


def negative(rng, rows):
    events, weights = shifted(rng, rows, by=0.5)
    return events, np.where(rng.random(rows) < 0.15, -weights, weights)


def negative_in_a_tail(rng, rows):
    """A quarter of the events are surplus, off to one side, and half of those cancel the others."""
    events, surplus = plain(rng, rows)[0], rng.random(rows) < 0.3
    events[surplus, 0] += 1.5
    return events, np.where(surplus, rng.choice([-1, 1], rows), 1)


def two(draw_x, n, draw_y, m):
    return lambda rng: (*draw_x(rng, n), *draw_y(rng, m))


# name: a function from a generator to x, its weights, y and its weights
NULLS = {
    "weights follow a shift": two(plain, 500, shifted, 500),
    "a large shift": two(plain, 500, partial(shifted, by=1.3), 500),
    "a shift over 20 columns": two(partial(plain, d=20), 500, partial(shifted, d=20), 500),
    "weights follow the spread": two(plain, 500, wide, 500),
    "weights follow a correlation": two(plain, 500, correlated, 500),
    "heavy-tailed weights": two(plain, 500, heavy, 500),
    "15% negative": two(plain, 500, negative, 500),
    "15% negative, in a tail": two(plain, 500, negative_in_a_tail, 500),
    "4 times the data": two(plain, 200, shifted, 800),
    "a quarter of the data": two(plain, 800, shifted, 200),
    "both weighted": two(partial(shifted, by=-0.7), 500, negative, 500),
    "60 rows a side": two(plain, 60, shifted, 60),
}


def reweighted_in_momentum(events, rng, rows=500):
    """Real events, of which y keeps hard muons more often, and weights them down to match."""
    chance = np.clip(events["pt1"] / 60, 0.1, 1)
    table = np.stack(list(events.values()), axis=1)
    first, rest = np.split(rng.permutation(len(table)), [rows])
    second = rest[rng.random(len(rest)) < chance[rest]][:rows]
    return table[first], None, table[second], 1 / chance[second]


def null_pvalues(test, draw, trials):
    """Those of the trials that were not refused."""
    rng, pvalues = np.random.default_rng(0), []
    for key in keys(trials):
        x, x_weights, y, y_weights = draw(rng)
        try:
            pvalues.append(test(key, x, y, x_weights=x_weights, y_weights=y_weights))
        except ValueError:
            continue
    return np.array(pvalues)


def powers(test, trials):
    """With the weights, and after keeping each row with chance w / max w. x is shifted a little."""
    rng, rejected = np.random.default_rng(0), []
    for key in keys(trials):
        x, _, y, weights = NULLS["weights follow a shift"](rng)
        x[:, 1] += 0.25
        kept = rng.random(len(y)) < weights / weights.max()
        rejected.append([test(key, x, y, y_weights=weights), test(key, x, y[kept])])
    return (np.array(rejected) <= 0.05).mean(axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="STATISTIC", default=list(TESTS))
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--events", help="a CSV file of muon pairs, with a column pt1")
    arguments = parser.parse_args()
    if arguments.events:
        table = np.genfromtxt(arguments.events, delimiter=",", names=True)
        columns = {name: table[name] for name in table.dtype.names}
        NULLS["CMS muon pairs"] = partial(reweighted_in_momentum, columns)
    print("Percent rejected at 0.05 / at 0.01", table_head(["", *arguments.names]), sep="\n\n")
    failures = []
    for null, draw in NULLS.items():
        cells = [null]
        for name in arguments.names:
            pvalues = null_pvalues(TESTS[name], draw, arguments.trials)
            refused = 1 - len(pvalues) / arguments.trials
            cells.append(rates(pvalues) + f", {refused:.0%} refused" * (refused >= 0.005))
            failures += [(name, null)] * too_many(pvalues, len(NULLS) * len(arguments.names))
        print(table_row(cells), flush=True)
    both = (powers(TESTS[name], arguments.trials // 4) for name in arguments.names)
    print(table_row(["power, and by unweighting", *(f"{a:.2f}, {b:.2f}" for a, b in both)]))
    if failures:
        raise SystemExit(f"Too many rejections: {failures}")
