"""The classifier test, beside the same network in a plain PyTorch loop."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

import jts
from benchmarks.harness import Case

KEY = jax.random.key(0)
WIDTH, EPOCHS, BATCH, RATE, PERMUTATIONS = 120, 14, 50, 0.1, 100


def torch_poster_test(x: np.ndarray, y: np.ndarray, device: str) -> float:
    """The poster's whole test. The data stay on the device, and no DataLoader slows the loop."""
    import torch

    torch.manual_seed(0)
    x, y = (torch.as_tensor(rows, device=device)[torch.randperm(len(rows))] for rows in (x, y))
    spent = len(x) * 6 // 7
    rows, held_out = torch.cat([x[:spent], y[:spent]]), torch.cat([x[spent:], y[spent:]])
    signs = torch.tensor([1.0, -1.0], device=device)
    targets = signs.repeat_interleave(spent)[:, None]

    hidden, output = torch.nn.Linear(x.shape[1], WIDTH), torch.nn.Linear(WIDTH, 1)
    network = torch.nn.Sequential(hidden, torch.nn.ReLU(), output).to(device)
    with torch.no_grad():
        hidden.weight.copy_(torch.randn(WIDTH // 2, x.shape[1]).repeat(2, 1) * (2 / WIDTH) ** 0.5)
        output.weight.copy_(signs.repeat_interleave(WIDTH // 2) / WIDTH**0.5)
        hidden.bias.zero_()
        output.bias.zero_()

    optimiser = torch.optim.SGD(network.parameters(), lr=RATE)
    for _ in range(EPOCHS):
        order = torch.randperm(len(rows), device=device)
        for batch, target in zip(
            rows[order].split(BATCH), targets[order].split(BATCH), strict=True
        ):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(network(batch), target).backward()
            optimiser.step()

    with torch.no_grad():
        scores = network(held_out)[:, 0]
    contrast = signs.repeat_interleave(len(x) - spent) / (len(x) - spent)
    orders = [torch.randperm(len(scores), device=device) for _ in range(PERMUTATIONS)]
    null = scores[torch.stack(orders)] @ contrast
    return (1 + (null >= scores @ contrast).sum().item()) / (1 + PERMUTATIONS)


def hdgm(n: int, d: int) -> tuple[np.ndarray, ...]:
    return tuple(np.array(rows, np.float32) for rows in jts.problems.HDGM(d=d)(KEY, n))


def cases() -> Iterator[Case]:
    x, y = hdgm(7000, 20)
    poster = jts.Classifier.paper(WIDTH, EPOCHS)
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    yield Case(
        "poster's classifier test, n = 7,000, d = 20",
        partial(jts.permutation_test, KEY, x, y, poster, n_permutations=PERMUTATIONS),
        f"PyTorch loop ({device})",
        partial(torch_poster_test, x, y, device),
        target=5,
        note=f"width {WIDTH}, {EPOCHS} epochs, {PERMUTATIONS} permutations",
    )
    for n, d in ((1000, 10), (3500, 20), (100_000, 20), (1000, 784)):
        yield Case(
            f"default classifier test, n = {n:,}, d = {d}",
            partial(jts.permutation_test, KEY, *hdgm(n, d), jts.Classifier()),
        )
