"""The poster's heat maps: power, train error and test error over width and epochs.

The samples are HDGM mixtures that differ in one correlation. Wider networks find it in fewer
epochs. Under the null the train error still falls, but the rejection rate stays at the level.
"""

import argparse
from functools import partial

import jax
import matplotlib.pyplot as plt
import numpy as np

import jts
import jts.plot

EPOCHS = 14
QUICK = {"d": 20, "correlation": 0.9, "n": 1750, "widths": (16, 120), "trials": 40}
FULL = {
    "d": 20,
    "correlation": 0.5,
    "n": 7000,
    "widths": (30, 60, 120, 300, 600, 1200),
    "trials": 1000,
}


@partial(jax.jit, static_argnames="n")
def mean_curves(keys, problem, classifier, n):
    """The rejection rate and the two losses after each epoch, over one data set for each key."""

    def trial(key):
        data_key, test_key = jax.random.split(key)
        curves = classifier.curves(test_key, *problem(data_key, n), n_permutations=99)
        return curves.pvalue <= 0.05, curves.train_loss, curves.test_loss

    return [curve.mean(axis=0) for curve in jax.lax.map(trial, keys)]


def draw(d, correlation, n, widths, trials):
    keys = jax.random.split(jax.random.key(0), trials)
    shown = np.arange(2, EPOCHS + 1, 2)
    figure, axes = plt.subplots(2, 3, figsize=(14, 3 + 0.7 * len(widths)), layout="constrained")
    figure.suptitle(f"HDGM, d = {d}, correlation {correlation}, n = {n:,}, {trials:,} trials")
    for row, name, strength in zip(axes, ("alternative", "null"), (correlation, 0.0), strict=True):
        problem = jts.problems.HDGM(d=d, correlation=strength)
        classifiers = [jts.Classifier.paper(width, EPOCHS) for width in widths]
        maps = np.stack([mean_curves(keys, problem, each, n) for each in classifiers], axis=1)
        print(f"{name}: rejection rate after {EPOCHS} epochs, by width:", maps[0, :, -1].round(2))
        # f = 0 has a loss of 1, and the changes from it are too small to read otherwise.
        change = 100 * (maps[1:] - 1)
        panels = {
            "rejection rate": (maps[0], (0, 1)),
            "train error, % above that of f = 0": (change[0], None),
            "test error, % above that of f = 0": (change[1], None),
        }
        for ax, (title, (values, limits)) in zip(row, panels.items(), strict=True):
            jts.plot.heat_map(values[:, shown - 1], widths, shown, ax, limits=limits)
            ax.set(title=f"{name}: {title}", xlabel="epochs", ylabel="width")
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="the poster's size: an hour or so")
    parser.add_argument("--output", default="classifier_heat_maps.png", help="the picture's path")
    arguments = parser.parse_args()
    draw(**(FULL if arguments.full else QUICK)).savefig(arguments.output, dpi=120)
