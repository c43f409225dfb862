"""Tangent kernels against explicit Jacobians, and the closed form against real training."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import linalg
from support import KEY, normal_pair

from jts import ntk
from jts.numerics import memory
from jts.statistics.neural.networks import symmetric_network

RNG = partial(np.random.default_rng, 0)
X, Y = normal_pair(7, 12, 3, shift=0.7)
POOLED = np.vstack([X, Y])
SIGNS = np.repeat([1.0, -1.0], [7, 12])
WEIGHTS = np.repeat([1 / 7, 1 / 12], [7, 12])


@pytest.fixture(scope="module")
def flow():
    return ntk.dynamics(X, Y)


def test_empirical_kernel_is_the_product_of_jacobians(monkeypatch):
    inner, outer = np.float32(RNG().normal(size=(3, 5))), np.float32(RNG().normal(size=5))

    def jacobian(rows):
        hidden = np.tanh(rows @ inner)
        slopes = rows[:, :, None] * ((1 - hidden**2) * outer)[:, None, :]
        return np.hstack([slopes.reshape(len(rows), -1), hidden])

    def apply(params, rows):
        return jnp.tanh(rows @ params[0]) @ params[1]

    monkeypatch.setattr(memory, "memory_budget", lambda: 5 * 4 * 80)  # blocks of at most 5 rows
    kernel = ntk.empirical_kernel(apply, (inner, outer), X, Y[:11])
    np.testing.assert_allclose(kernel, jacobian(X) @ jacobian(Y[:11]).T, rtol=1e-4, atol=1e-5)


def test_empirical_kernel_approaches_the_infinite_one():
    weight, bias = 1.5, 0.3

    def apply(layers, units):
        for matrix, offsets in layers:
            output = (weight / len(matrix)) ** 0.5 * units @ matrix + bias**0.5 * offsets
            units = jax.nn.relu(output)
        return output

    def error(width, seed):
        rng, shapes = np.random.default_rng(seed), [(3, width), (width, width), (width, 1)]
        layers = [(rng.normal(size=shape), rng.normal(size=shape[1])) for shape in shapes]
        kernel = np.asarray(ntk.empirical_kernel(apply, layers, X, X))
        return kernel - np.asarray(ntk.relu_kernel(X, X, 2, weight, bias))

    size = np.linalg.norm(ntk.relu_kernel(X, X, 2, weight, bias))
    narrow, wide = (np.array([error(width, seed) for seed in range(16)]) for width in (16, 512))
    assert np.linalg.norm(wide) < np.linalg.norm(narrow) / 3  # 1 / sqrt(width) predicts 5.7
    assert np.linalg.norm(wide.mean(axis=0)) < 0.05 * size


def test_closed_form_solves_the_differential_equation(flow):
    gram, times = np.asarray(ntk.relu_kernel(POOLED, POOLED), float), np.array([0, 0.3, 5, 40])
    fitted = np.array([SIGNS - linalg.expm(-t * gram * WEIGHTS) @ SIGNS for t in times])
    np.testing.assert_allclose(flow.witness(POOLED, times), fitted, atol=1e-3)
    np.testing.assert_allclose(flow.statistic(times), fitted @ (WEIGHTS * SIGNS), atol=1e-3)
    mmd_squared = (WEIGHTS * SIGNS) @ gram @ (WEIGHTS * SIGNS)
    np.testing.assert_allclose(flow.energy @ flow.eigenvalues, mmd_squared, rtol=1e-3)
    np.testing.assert_allclose(flow.energy.sum(), 2, rtol=1e-5)


def test_a_wide_network_follows_the_closed_form():
    width, rate, steps = 4096, 0.05, 100
    network = symmetric_network(width)
    fresh = normal_pair(7, 1, 3, seed=1)[0]

    def apply(params, rows):
        # The NTK scaling: weights of order 1, so that each moves by only 1 / sqrt(width).
        return width**0.5 * network.apply(jax.tree.map(lambda p: p / width**0.5, params), rows)

    def loss(params):
        return jnp.sum(WEIGHTS * (apply(params, POOLED)[:, 0] - SIGNS) ** 2) / 2

    def step(params, _):
        return jax.tree.map(lambda p, slope: p - rate * slope, params, jax.grad(loss)(params)), None

    @jax.jit
    def descend():
        start = jax.tree.map(lambda p: p * width**0.5, network.init(KEY, POOLED))
        return start, jax.lax.scan(step, start, length=steps)[0]

    start, end = descend()
    flow = ntk.dynamics(X, Y, partial(ntk.empirical_kernel, apply, start))
    expected = np.asarray(flow.witness(fresh, rate * steps))
    assert np.abs(expected).max() > 0.5
    np.testing.assert_allclose(apply(end, fresh)[:, 0], expected, atol=0.02)


def test_detection_time_is_the_root(flow):
    thresholds = np.array([1e-6, 0.1, 1.0, 1.9])
    times = flow.detection_time(thresholds)
    np.testing.assert_allclose(flow.statistic(times), thresholds, rtol=1e-4)


def test_an_overflowing_kernel_is_noted(flow):
    assert not flow.notes and "standardise" in ntk.dynamics(1e30 * X, 1e30 * Y).notes[0]


def test_rows_in_both_samples_are_never_told_apart():
    def same_row(a, b):
        return (a[:, None] == b).all(axis=-1).astype(np.float32)

    # f* is 1, 0 and -1 on the three values, so T tends to 1, as 1 - exp(-t / 2).
    x, y = pd.DataFrame({"a": [0, 1], "b": [5, 5]}), pd.DataFrame({"b": [5, 5], "a": [1, 2]})
    flow = ntk.dynamics(x, y, same_row)
    np.testing.assert_allclose(flow.detection_time([0.5, 1.01]), [2 * np.log(2), np.inf], rtol=1e-4)
    np.testing.assert_allclose(flow.witness(y, np.inf), [0, -1], atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ntk.relu_kernel(X, Y[:, :2]), "rows of one shape"),
        (lambda: ntk.relu_kernel(X, Y, bias_variance=0), "bias_variance must be above 0"),
        (lambda: ntk.empirical_kernel(lambda w, rows: w * rows, 1.0, X, Y), "one score for each"),
        (lambda: ntk.dynamics(np.zeros(20_000), [1]), "at most 20,000 rows"),
        (lambda: ntk.dynamics(X, Y).detection_time(0), "threshold must be above 0"),
        (lambda: ntk.dynamics(X, Y).witness(X[:, :2], 1), "same columns"),
    ],
)
def test_errors_say_what_is_wrong(call, message):
    with pytest.raises(ValueError, match=message):
        call()
