"""The level and the power of `closer` and `copying`.

A null fails if a one-sided binomial test finds too many rejections: more than 7% at level 0.05 or
2% at 0.01. Run it as: python -m benchmarks.generators [--trials K] [closer | copying]
"""

import argparse

import numpy as np
import pandas as pd

import jts
from benchmarks.harness import table_head, table_row
from benchmarks.level import keys, rates, too_many

COLUMNS = 4
FIRST, SECOND = np.eye(COLUMNS)[:2]


def normal(rng, rows):
    return rng.normal(size=(rows, COLUMNS))


def cauchy(rng, rows):
    return rng.standard_cauchy((rows, COLUMNS))


def shifted(by, law=normal):
    return lambda rng, rows: law(rng, rows) + by


def scaled(by):
    return lambda rng, rows: normal(rng, rows) * (1 + by)


def lognormal(shift=0):
    return lambda rng, rows: np.exp(normal(rng, rows) + shift) * [1e-3, 1e6, 1, 1]


def flags(excess=0):
    return lambda rng, rows: 1.0 * (rng.random((rows, COLUMNS)) < 0.03 + excess)


def correlated(strength):
    def draw(rng, rows):
        shared = rng.normal(size=(rows, 1))
        return strength**0.5 * shared + (1 - strength) ** 0.5 * normal(rng, rows)

    return draw


def table(level=None, gappy=None):
    """Mixed units, text and gaps. One level may be too common, or one column too often empty."""

    def draw(rng, rows):
        odds = np.array([1 + 3 * (name == level) for name in "abcdefgh"])
        frame = {"kind": rng.choice(list("abcdefgh"), rows, p=odds / odds.sum())}
        for name, unit in (("mass", 1e-6), ("price", 1e5)):
            gaps = rng.random(rows) < (0.4 if name == gappy else 0.1)
            frame[name] = np.where(gaps, np.nan, unit * rng.lognormal(size=rows))
        return pd.DataFrame(frame)

    return draw


EVEN, SMALL_A, SMALL_B = (120, 120, 120), (160, 30, 160), (160, 160, 30)
# name: (the laws of the reference, a and b; their rows)
EQUALLY_FAR = {
    "both right": ((normal,) * 3, EVEN),
    "both right, few of b": ((normal,) * 3, SMALL_B),
    "both right, 10 rows": ((normal,) * 3, (10, 10, 10)),
    "same shift": ((normal, shifted(FIRST), shifted(FIRST)), EVEN),
    "same shift, few of a": ((normal, shifted(FIRST), shifted(FIRST)), SMALL_A),
    "opposite faint shifts": ((normal, shifted(0.3 * FIRST), shifted(-0.3 * FIRST)), EVEN),
    "opposite shifts, 10 rows": ((normal, shifted(2 * FIRST), shifted(-2 * FIRST)), (10, 10, 10)),
    "shifts in two columns": ((normal, shifted(FIRST), shifted(SECOND)), EVEN),
    "large ones, few of b": ((normal, shifted(4 * FIRST), shifted(4 * SECOND)), SMALL_B),
    "large ones, small reference": ((normal, shifted(FIRST), shifted(SECOND)), (30, 160, 160)),
    "spreads in two columns": ((normal, scaled(2 * FIRST), scaled(2 * SECOND)), EVEN),
    "two narrow columns": ((normal, scaled(-0.9 * FIRST), scaled(-0.9 * SECOND)), EVEN),
    "lognormal, mixed units": ((lognormal(), lognormal(FIRST), lognormal(SECOND)), EVEN),
    "Cauchy": ((cauchy, shifted(3 * FIRST, cauchy), shifted(3 * SECOND, cauchy)), EVEN),
    "rare flags": ((flags(), flags(0.2 * FIRST), flags(0.2 * SECOND)), EVEN),
    "rare flags, few of a": ((flags(), flags(0.2 * FIRST), flags(0.2 * SECOND)), SMALL_A),
    "faint shifts, few of a": ((normal, shifted(0.6 * FIRST), shifted(0.6 * SECOND)), SMALL_A),
    "table, two levels": ((table(), table("a"), table("h")), SMALL_A),
    "table, gaps in two columns": ((table(), table(gappy="mass"), table(gappy="price")), EVEN),
}
A_IS_CLOSER = {
    "right against a shift of 0.7": ((normal, normal, shifted(0.7 * FIRST)), EVEN),
    "shifts of 0.5 and 1": ((normal, shifted(0.5 * FIRST), shifted(SECOND)), EVEN),
    "right against no correlation": ((correlated(0.8), correlated(0.8), normal), EVEN),
    "table, right against a level": ((table(), table(), table("h")), (300, 300, 300)),
}


def closer_pvalues(laws, sizes, trials):
    rng = np.random.default_rng(0)
    drawn = ([law(rng, rows) for law, rows in zip(laws, sizes, strict=True)] for _ in range(trials))
    return np.array(
        [jts.closer(k, *own).pvalue for k, own in zip(keys(trials), drawn, strict=True)]
    )


def repeated(rng, rows):
    return normal(np.random.default_rng(1), 150)[rng.integers(150, size=rows)]


# name: (the law, the rows of train, held_out and generated; the share of copies, their noise)
FRESH = {
    "Gaussian": (normal, EVEN, 0, 0),
    "few held out": (normal, (240, 20, 120), 0, 0),
    "few to train on": (normal, (20, 240, 120), 0, 0),
    "repeated rows": (repeated, (200, 50, 120), 0, 0),
    "rare flags": (flags(), (200, 50, 120), 0, 0),
    "table": (table(), (200, 50, 120), 0, 0),
}
COPIED = {
    "10% exact copies": (normal, EVEN, 0.1, 0),
    "half, with noise of 0.2": (normal, EVEN, 0.5, 0.2),
    "all, among repeated rows": (repeated, EVEN, 1, 0),
}


def copying_pvalues(law, sizes, copied, noise, trials):
    rng, pvalues = np.random.default_rng(0), []
    for key in keys(trials):
        train, held_out, generated = (law(rng, rows) for rows in sizes)
        if count := round(copied * len(generated)):
            generated[:count] = rng.choice(train, count) + noise * normal(rng, count)
        pvalues.append(jts.copying(key, train, held_out, generated).pvalue)
    return np.array(pvalues)


STUDIES = {
    "closer": (closer_pvalues, EQUALLY_FAR, A_IS_CLOSER),
    "copying": (copying_pvalues, FRESH, COPIED),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(STUDIES))
    parser.add_argument("--trials", type=int, default=500)
    arguments = parser.parse_args()
    print(table_head(["", "", "", "percent rejected at 0.05 / at 0.01"]))
    failures = []
    for name in arguments.names:
        study, nulls, alternatives = STUDIES[name]
        for label, case in nulls.items():
            pvalues = study(*case, arguments.trials)
            print(table_row([name, "null", label, rates(pvalues)]), flush=True)
            failures += [(name, label)] * too_many(pvalues, len(nulls))
        for label, case in alternatives.items():
            print(table_row([name, "power", label, rates(study(*case, arguments.trials // 5))]))
    if failures:
        raise SystemExit(f"Too many rejections: {failures}")
