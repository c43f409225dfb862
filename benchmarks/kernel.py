"""Kernel statistics, the default test and `explain`, against pted."""

from functools import partial

import pted
import torch

import jts
from benchmarks.harness import KEY, Case, normal_samples, permutation_test
from benchmarks.torch_baselines import DEVICE


def pted_test(x, y, n_permutations=999):
    x, y = (torch.as_tensor(sample, dtype=torch.float32, device=DEVICE) for sample in (x, y))
    return pted.pted(x, y, permutations=n_permutations, two_tailed=False, return_all=True)


def energy_case(n, d, target, n_permutations=999):
    x, y = normal_samples(n, d, shift=0.1)
    return Case(
        f"energy test, {n:,} x {d}"
        + f", {n_permutations:,} permutations" * (n_permutations != 999),
        partial(permutation_test, x, y, jts.Energy(unbiased=True), n_permutations),
        "pted",
        partial(pted_test, x, y, n_permutations),
        # pted multiplies the unbiased distance by n m / (n + m).
        compare=lambda ours, theirs: (ours.statistic * n / 2, theirs[0]),
        target=target,
    )


def cases():
    yield energy_case(1000, 10, 1.5)
    yield energy_case(5000, 10, 6)
    x, y = normal_samples(1000, 10)
    # mmdfuse is not packaged. It takes about 60 times pted's time, so pted stands in for it.
    for name, statistic, target in [("MMD-FUSE", jts.MMDFuse(), 4), ("default", jts.Omnibus(), 6)]:
        test = partial(permutation_test, x, y, statistic)
        peer = partial(pted_test, x, y)
        yield Case(f"{name} test, 1,000 x 10", test, "60 x pted", peer, 60, target=target)
    for n in (10_000, 100_000):
        test = partial(permutation_test, *normal_samples(n, 10), jts.Omnibus())
        yield Case(f"default test, {n:,} x 10", test)
    x, y = normal_samples(1000, 50)
    default = partial(permutation_test, x, y, jts.Omnibus())
    explain = partial(jts.explain, KEY, x, y)
    yield Case("explain, 1,000 x 50", explain, "the default test", default, target=0.33)
