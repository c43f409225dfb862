"""Detection time under the alternative and the null, for a real network and in closed form.

T(t) is the gap in mean scores on the training rows after time t, and the detection time is when it
reaches a threshold. A real difference puts the labels' energy on the tangent kernel's leading
eigenmodes, which are learnt first. Under the null the network can only memorise, which is slower.
The closed form holds the kernel fixed, so a real network, whose kernel adapts, pulls ahead of it.
"""

import argparse
from functools import partial

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jts

QUICK = {"n": 100, "width": 256, "steps": 400, "trials": 8}
FULL = {"n": 500, "width": 2048, "steps": 3000, "trials": 40}
COLUMNS, RATE, THRESHOLD = 10, 0.05, 0.6
SPREADS = {"alternative": 1.4, "null": 1.0}  # x is N(0, I), and y is N(0, spread^2 I)


@partial(jax.jit, static_argnames=("n", "width", "steps"))
def trial(key, spread, n, width, steps):
    """T after each step of gradient descent, and what the kernel at the start predicts."""
    data_key, start_key = jax.random.split(key)
    signs = jnp.repeat(jnp.array([1.0, -1.0]), n)
    x, y = jax.random.normal(data_key, (2, n, COLUMNS))
    rows = jnp.vstack([x, spread * y])
    network = jts.Classifier.paper(width).network
    start = network.init(start_key, rows)

    def loss(params):
        scores = network.apply(params, rows)[:, 0]
        return jnp.mean((scores - signs) ** 2), signs @ scores / n

    def step(params, _):
        slopes, gap = jax.grad(loss, has_aux=True)(params)
        return jax.tree.map(lambda value, slope: value - RATE * slope, params, slopes), gap

    _, gaps = jax.lax.scan(step, start, length=steps + 1)  # each is T before its step
    kernel = partial(jts.ntk.empirical_kernel, network.apply, start)
    flow = jts.ntk.dynamics(rows[:n], rows[n:], kernel)
    predicted = flow.statistic(RATE * jnp.arange(1, steps + 1))
    return gaps[1:], predicted, flow.detection_time(THRESHOLD), flow.energy


def draw(n, width, steps, trials):
    figure, (growth, modes, detection) = plt.subplots(1, 3, figsize=(14, 4.2), layout="constrained")
    figure.suptitle(f"{n} rows in each sample, d = {COLUMNS}, width {width}, {trials} trials")
    times = RATE * np.arange(1, steps + 1)
    keys = jax.random.split(jax.random.key(0), trials)
    for colour, (name, spread) in zip(("C0", "C1"), SPREADS.items(), strict=True):
        outcomes = [trial(key, spread, n, width, steps) for key in keys]
        real, predicted, predicted_time, energy = map(np.array, zip(*outcomes, strict=True))
        real_time = np.where(real >= THRESHOLD, times, np.inf).min(axis=1)
        print(
            f"{name}: median detection time {np.median(real_time):.1f} for the network, "
            f"{np.median(predicted_time):.1f} in closed form"
        )
        growth.plot(times, real.mean(axis=0), colour, label=f"{name}, network")
        growth.plot(times, predicted.mean(axis=0), colour + "--", label=f"{name}, closed form")
        modes.plot(np.arange(1, 2 * n + 1), energy.mean(axis=0).cumsum(), colour, label=name)
        detection.plot(predicted_time, real_time, colour + "o", label=name)

    growth.axhline(THRESHOLD, color="grey", linewidth=0.8, label="threshold")
    growth.set(xscale="log", xlabel="training time t", ylabel="T(t) on the training rows")
    modes.set(xscale="log", xlabel="leading eigenmodes", ylabel="the labels' energy on them")
    detection.axline((1, 1), (2, 2), color="grey", linewidth=0.8)
    detection.loglog()
    detection.set(xlabel="detection time in closed form", ylabel="detection time of the network")
    for ax in figure.axes:
        ax.legend(frameon=False)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="more rows, width and trials")
    parser.add_argument("--output", default="detection_time.png", help="the picture's path")
    arguments = parser.parse_args()
    draw(**(FULL if arguments.full else QUICK)).savefig(arguments.output, dpi=120)
