"""The ddKS poster's study: the rows that each test needs on five problems, as a table and a radar.

The quick size compares three of the tests, by their power at one size.
"""

import argparse

import jax
import matplotlib.pyplot as plt
import numpy as np

import jts

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--full", action="store_true", help="search for 50%% power; takes minutes")
parser.add_argument("--output", default="ddks_study.png")
arguments = parser.parse_args()

PROBLEMS = {name: getattr(jts.problems, name)() for name in ("GVM", "GVS", "DVU", "Skew", "MM")}
TESTS = {
    "ddKS": jts.DDKS(),
    "rdKS": jts.RDKS(),
    "Hotelling": jts.Hotelling(),
    "vdKS": jts.VDKS(),
    "1-D KS": jts.MarginalKS(),
    "KL": jts.HistogramKL(),
}
SIZES = (4, 6, 9, 14, 21, 32, 48, 72, 108) if arguments.full else (20,)
TRIALS = 400 if arguments.full else 50
if not arguments.full:
    TESTS = dict(list(TESTS.items())[:3])


def any_problem(which, key, n):
    """Picks a problem at run time, so that one compiled study serves all five."""
    draws = [lambda problem=problem: problem(key, n) for problem in PROBLEMS.values()]
    return jax.lax.switch(which, draws)


def rows_for_half_power(powers):
    """Interpolates in log n. Infinite if the largest size falls short."""
    if max(powers) < 0.5:
        return np.inf
    return np.exp(np.interp(0.5, np.maximum.accumulate(powers), np.log(SIZES)))


key, figures = jax.random.key(0), {}
for name, statistic in TESTS.items():
    figures[name] = []
    for which in range(len(PROBLEMS)):
        problem = jax.tree_util.Partial(any_problem, which)
        powers = [
            float(jts.power(key, problem, statistic, n, n_trials=TRIALS).power) for n in SIZES
        ]
        figures[name].append(rows_for_half_power(powers) if arguments.full else powers[0])

title = "rows in each sample for 50% power" if arguments.full else f"power at n = {SIZES[0]}"
print(title, f"{'':10}" + "".join(f"{name:>7}" for name in PROBLEMS), sep="\n")
for name, row in figures.items():
    print(f"{name:10}" + "".join(f"{value:7.{0 if arguments.full else 2}f}" for value in row))

ax = plt.figure(figsize=(6.5, 5), layout="constrained").add_subplot(projection="polar")
angles = np.linspace(0, 2 * np.pi, len(PROBLEMS) + 1)
for name, row in figures.items():
    # Further out is better either way; a test that fails sits at the centre.
    radii = np.log(200 / np.minimum(row, 200)) if arguments.full else row
    ax.plot(angles, [*radii, radii[0]], marker="o", markersize=3, label=name)
if arguments.full:
    ax.set_yticks(np.log(200 / np.array([100, 50, 20, 10, 5])), ["100", "50", "20", "10", "5"])
ax.set_xticks(angles[:-1], list(PROBLEMS))
ax.set(title=title, rlabel_position=36, rmin=0)
ax.figure.legend(loc="outside right center", frameon=False)
ax.figure.savefig(arguments.output, dpi=120)
