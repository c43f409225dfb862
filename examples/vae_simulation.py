"""The VAE paper's simulation: p-values are uniform with no shift, and fall as the shift grows."""

import argparse
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np

import jts

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--full", action="store_true", help="the paper's sizes and shifts")
parser.add_argument("--paper", action="store_true", help="the paper's test, for an accelerator")
parser.add_argument("--output", type=Path, default=Path("vae_simulation.png"))
arguments = parser.parse_args()

if arguments.full:
    rows, shifts, n_trials, n_permutations = 10_000, (0.0, 0.01, 0.1, 0.2), 200, 99
else:
    rows, shifts, n_trials, n_permutations = 100, (0.0, 0.5, 1.0, 2.0), 20, 19
statistic = jts.VAEDivergence.paper() if arguments.paper else jts.VAEDivergence()

figure, ax = plt.subplots(figsize=(5, 4), layout="constrained")
ax.plot([0, 1], [0, 1], color="grey", linestyle="--", linewidth=0.8, label="uniform")
for shift, key in zip(shifts, jax.random.split(jax.random.key(0), len(shifts)), strict=True):
    problem = jts.problems.Lognormal(shift=shift)
    study = jts.power(
        key, problem, statistic, rows, n_trials=n_trials, n_permutations=n_permutations
    )
    print(f"k = {shift}: {float(study.power):.0%} of {n_trials} tests reject at 0.05")
    ax.ecdf(np.asarray(study.pvalues), label=f"k = {shift}")
ax.set(xlabel="p-value", ylabel="share of tests at or below it", xlim=(0, 1))
ax.set_title(f"Lognormal columns, {rows:,} rows a side")
ax.legend(loc="lower right")
figure.savefig(arguments.output, dpi=150)
print(f"Wrote {arguments.output}")
