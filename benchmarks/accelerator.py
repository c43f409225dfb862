"""Each family at accelerator sizes, beside plain PyTorch on the same device.

On a CPU the sizes shrink, so that the command can be tried anywhere.
"""

from functools import partial

import jax
import jax.numpy as jnp
import torch

import jts
from benchmarks import kernel, neural
from benchmarks.harness import KEY, Case, normal_samples, permutation_test, warm_seconds
from jts.core.device import matmul

ON_CPU = jax.default_backend() == "cpu"
TORCH_DEVICE = "cuda" if jax.default_backend() == "gpu" else "cpu"
N, PERMUTATIONS = (300, 199) if ON_CPU else (10_000, 9999)
TORCH_PERMUTATIONS = 2048  # at once


def torch_pool(x, y, n_permutations):
    """The pooled rows, and batches of +1/n, -1/m weights with the observed labelling first."""
    pooled = torch.cat([torch.as_tensor(s, dtype=torch.float32) for s in (x, y)]).to(TORCH_DEVICE)
    order = torch.rand(n_permutations + 1, len(pooled), device=TORCH_DEVICE).argsort(dim=1)
    order[0] = torch.arange(len(pooled))
    weights = torch.where(order < len(x), 1 / len(x), -1 / len(y))
    return pooled, [batch.T.contiguous() for batch in weights.split(TORCH_PERMUTATIONS)]


def torch_ddks(x, y, n_permutations):
    """The max form, by one-hot orthants times weights, a tile of centres at a time."""
    pooled, batches = torch_pool(x, y, n_permutations)
    d, weights = pooled.shape[1], torch.cat(batches, dim=1)
    powers, orthants = (torch.arange(size, device=TORCH_DEVICE) for size in (d, 2**d))
    largest = torch.zeros_like(weights[0])
    for centres in pooled.split(512):
        codes = ((pooled >= centres[:, None]) * 2**powers).sum(dim=2)
        one_hot = (codes[:, None] == orthants[:, None]).flatten(0, 1).float()
        largest = torch.maximum(largest, (one_hot @ weights).abs().amax(dim=0))
    return largest.cpu().numpy()


def torch_energy(x, y, n_permutations):
    pooled, batches = torch_pool(x, y, n_permutations)
    distances = torch.cdist(pooled, pooled)
    return torch.cat([-(w * (distances @ w)).sum(dim=0) for w in batches]).cpu().numpy()


def matrix_rate():
    """Multiply-adds a second in a large full-precision product, which is what jts asks for."""
    side = 1024 if ON_CPU else 8192
    square = jnp.ones((side, side), jnp.float32)
    return side**3 / warm_seconds(partial(jax.jit(matmul), square, square))


def same_statistic(ours, theirs):
    return ours.statistic, theirs[0]


def cases():
    size = f"{N:,} x {{}}, {PERMUTATIONS:,} permutations"
    for d in (3, 6):
        x, y = (sample.astype("float32") for sample in normal_samples(N, d))
        count = PERMUTATIONS if d == 3 else PERMUTATIONS // 10
        yield Case(
            f"ddKS test, {N:,} x {d}, {count:,} permutations",
            partial(permutation_test, x, y, jts.DDKS("max"), count),
            "PyTorch",
            partial(torch_ddks, x, y, count),
            compare=same_statistic,
            note="H100 target: 0.25 s" * (d == 3),
        )
    yield kernel.energy_case(N, 3, 2, PERMUTATIONS)

    x, y = normal_samples(N, 10, shift=0.1)
    energy = partial(permutation_test, x, y, jts.Energy(), PERMUTATIONS)
    share = 2 * N**2 * (PERMUTATIONS + 1) / warm_seconds(energy) / matrix_rate()
    yield Case(
        f"energy test, {size.format(10)}",
        energy,
        "PyTorch",
        partial(torch_energy, x, y, PERMUTATIONS),
        compare=same_statistic,
        note=f"{share:.0%} of the device's float32 matrix rate",
    )
    for statistic in (jts.RDKS(), jts.MMDFuse(), jts.NTK(), jts.Omnibus()):
        test = partial(permutation_test, x, y, statistic, PERMUTATIONS)
        yield Case(f"{statistic.name} test, {size.format(10)}", test)
    test = partial(permutation_test, *normal_samples(100 * N, 3), jts.VDKS(), PERMUTATIONS // 10)
    yield Case(f"VDKS test, {100 * N:,} x 3, {PERMUTATIONS // 10:,} permutations", test)
    study = partial(jts.power, KEY, jts.problems.GVM(shift=0.3), jts.DDKS(), 100, n_trials=N)
    yield Case(f"ddKS power study, {N:,} trials of 100 x 3", study)

    yield from neural.cases()
    rows, count = (100, 1) if ON_CPU else (1000, 99)
    x, y = jts.problems.Lognormal()(KEY, rows)
    test = partial(permutation_test, x, y, jts.VAEDivergence.paper(), count)
    yield Case(
        f"the paper's VAE test, {2 * count + 2} fits of {rows:,}", test, note="H100 target: 20 s"
    )
    test = partial(permutation_test, x, y, jts.VAEDivergence(), 99)
    yield Case(f"default VAE test, {rows:,} x 10, 99 permutations", test)
