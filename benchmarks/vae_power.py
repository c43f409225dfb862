"""Reproduces the power figures in docs/vae.md."""

import argparse
import itertools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jts
from benchmarks.harness import table_head, table_row
from benchmarks.vae import import_peer
from jts.numerics.frozen import Frozen

KEY = jax.random.key(0)
PERMUTATIONS = 39
PEER_NULLS, PEER_TRIALS = 19, 20


class OneFactor(Frozen):
    """Ten standard normal columns with correlation 0.4. The fields say how y differs."""

    shift: float = 0.0
    scale: float = 1.0
    flipped: int = 0  # how many loadings change sign

    def __call__(self, key, n):
        noise = jax.random.normal(key, (2, n, 11))
        common, own = np.sqrt(0.4) * noise[..., :1], np.sqrt(0.6) * noise[..., 1:]
        signs = jnp.where(jnp.arange(10) < self.flipped, -1, 1)
        return common[0] + own[0], self.shift + self.scale * (signs * common[1] + own[1])


def report_power(problems, n, n_trials):
    print(table_head(("difference", "power", "95% interval")))
    for name, problem in problems.items():
        statistic = jts.VAEDivergence()
        study = jts.power(
            KEY, problem, statistic, n, n_trials=n_trials, n_permutations=PERMUTATIONS
        )
        interval = "{:.2f} to {:.2f}".format(*map(float, study.interval))
        print(table_row((name, float(study.power), interval)), flush=True)


def factor(arguments):
    """The default test on 200 rows a side with one common factor."""
    problems = {
        "none": OneFactor(),
        "shift 0.4": OneFactor(shift=0.4),
        "scale 1.2": OneFactor(scale=1.2),
        "two loadings change sign": OneFactor(flipped=2),
    }
    report_power(problems, 200, arguments.trials)


def images(arguments):
    """The default test on every pair of classes, and on two halves of each class."""
    with np.load(arguments.path) as stored:
        x, label = stored["x"], stored["label"]
    n, pvalues = arguments.rows, {}
    for a, b in itertools.combinations_with_replacement(np.unique(label), 2):
        first, second = x[label == a][:n], x[label == b][n : 2 * n]
        key = jax.random.fold_in(KEY, len(pvalues))
        test = jts.permutation_test(
            key, first, second, jts.VAEDivergence(), n_permutations=PERMUTATIONS
        )
        pvalues[a, b] = float(test.pvalue)
        print(f"{a} against {b}: p = {pvalues[a, b]:.3f}", flush=True)
    for name, same in (("different classes", False), ("same class", True)):
        rejected = [p <= 0.05 for (a, b), p in pvalues.items() if (a == b) == same]
        print(f"{name}: {sum(rejected)} of {len(rejected)} rejected")


def peer(arguments):
    """Both defaults on the paper's simulation.

    One test of vaecompare's takes 200 fits. So its trials share one null distribution, taken
    from data sets with no shift, and its p-value is computed correctly from that.
    """
    shifted = jts.problems.Lognormal(shift=arguments.shift)
    report_power({f"jts, shift {arguments.shift}": shifted}, arguments.rows, arguments.trials)
    vaecompare = import_peer()

    def median_divergence(problem, trial):
        x, y = map(np.array, problem(jax.random.fold_in(KEY, trial), arguments.rows))
        comparison = vaecompare.Compare(dataloader_workers=0, verbose=0).fit(x, y, 2000)
        return np.median(comparison.samples)

    null = [median_divergence(jts.problems.Lognormal(shift=0.0), i) for i in range(PEER_NULLS)]
    observed = [median_divergence(shifted, PEER_NULLS + i) for i in range(PEER_TRIALS)]
    pvalues = [(1 + np.sum(np.array(null) >= value)) / (1 + PEER_NULLS) for value in observed]
    print(f"vaecompare: {sum(p <= 0.05 for p in pvalues)} of {PEER_TRIALS} rejected")
    print("p-values:", *pvalues)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.vae_power", description=__doc__)
    studies = parser.add_subparsers(required=True)
    for study in (factor, images, peer):
        options = studies.add_parser(study.__name__, help=study.__doc__.splitlines()[0])
        options.set_defaults(study=study)
        if study is images:
            options.add_argument("path", type=Path, help="an .npz with arrays x and label")
            options.add_argument("--rows", type=int, default=250, help="images a side")
        else:
            options.add_argument("--trials", type=int, default=100)
        if study is peer:
            options.add_argument("--rows", type=int, default=200, help="rows a side")
            options.add_argument("--shift", type=float, default=1.0)
    arguments = parser.parse_args()
    arguments.study(arguments)
