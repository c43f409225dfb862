"""The training loop against plain NumPy, the MLP, and each kind of network."""

import pickle

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from support import KEY

from jts.statistics.neural import adapter
from jts.statistics.neural.mlp import MLP, drop_units
from jts.statistics.neural.training import train

RNG = np.random.default_rng(0)
INPUTS = RNG.normal(size=(12, 3)).astype(np.float32)
TARGETS = RNG.normal(size=12).astype(np.float32)


def squared_error(slopes, state, batch, weights, key):
    inputs, targets = batch
    return weights @ (inputs @ slopes - targets) ** 2, state


def regress(rate, key=KEY, **options):
    start = jnp.zeros(3, jnp.float32)
    return train(key, squared_error, optax.sgd(rate), start, (INPUTS, TARGETS), **options)


def climb(**options):
    """Each step adds the step size, 1 at first, to the one parameter."""

    def loss(height, state, batch, weights, key):
        return -height, state + 1

    return train(KEY, loss, optax.sgd(1.0), 0.0, jnp.zeros(12), state=0, **options)


def test_weighted_descent_matches_numpy():
    weights = np.arange(12, dtype=np.float32)
    fit = regress(0.1, epochs=5, weights=weights, observe=lambda slopes, _: {"slopes": slopes})
    slopes, shares = np.zeros(3), weights / weights.sum()
    for epoch in range(5):
        errors = INPUTS @ slopes - TARGETS
        slopes = slopes - 0.2 * INPUTS.T @ (shares * errors)
        np.testing.assert_allclose(fit.losses[epoch], shares @ errors**2, rtol=1e-5)
        np.testing.assert_allclose(fit.observed["slopes"][epoch], slopes, rtol=1e-4)
    np.testing.assert_allclose(fit.params, slopes, rtol=1e-4)


def test_an_epoch_visits_every_row_with_its_weight_in_a_fresh_order():
    def loss(params, state, batch, weights, key):
        totals, _ = state
        return params, (totals.at[batch].add(weights), batch)

    weights, state = jnp.arange(12.0), (jnp.zeros(12), jnp.arange(4))
    options = {"weights": weights, "state": state, "observe": lambda _, state: state[1]}
    fit = train(KEY, loss, optax.sgd(0.0), 0.0, jnp.arange(12), epochs=3, batch_size=4, **options)
    np.testing.assert_allclose(fit.state[0], 9 * weights / weights.sum(), rtol=1e-5)
    assert len(np.unique(fit.observed, axis=0)) == 3


@pytest.mark.parametrize(
    "batches", [{"batch_size": 16}, {"batch_size": 5, "step_rows": 12}], ids=["one", "several"]
)
def test_padding_is_never_read_and_a_step_may_span_batches(batches):
    def padded(values):
        return np.concatenate([values, np.full_like(values, np.nan)])

    @jax.jit
    def descend(count, epochs):
        rows, start = (padded(INPUTS), padded(TARGETS)), jnp.zeros(3, jnp.float32)
        options = {"count": count, "stop_after": epochs, "weights": padded(np.arange(12.0))}
        return train(
            KEY, squared_error, optax.sgd(0.1), start, rows, epochs=9, **options, **batches
        )

    slopes, shares = np.zeros(3), np.arange(12) / 66
    for _ in range(5):
        slopes = slopes - 0.2 * INPUTS.T @ (shares * (INPUTS @ slopes - TARGETS))
    np.testing.assert_allclose(descend(12, 5).params, slopes, rtol=1e-4)


def test_batch_size_follows_its_stages():
    fit = climb(epochs=5, batch_size={0: 2, 2: 5, 3: 50, 9: 1}, observe=lambda _, steps: steps)
    assert np.diff(fit.observed, prepend=0).tolist() == [6, 6, 3, 1, 1]


def test_it_halves_then_stops_and_returns_the_best_model():
    fit = climb(
        epochs=20,
        validate=lambda height, _: abs(height - 3),
        patience=5,
        halve_after=2,
        observe=lambda height, _: height,
    )
    assert fit.observed[:8].tolist() == [1, 2, 3, 4, 5, 5.5, 6, 6.25]
    assert (fit.params, fit.state, fit.best_epoch, fit.epochs) == (3, 3, 2, 8)
    assert np.isnan(fit.scores[8:]).all() and np.isnan(fit.observed[8:]).all()
    with pytest.raises(ValueError, match="pass validate"):
        climb(epochs=2, patience=1)


def test_vmapped_lanes_stop_and_diverge_on_their_own():
    def run(rate, key):
        def validate(slopes, _):
            return jnp.mean((INPUTS[:4] @ slopes - TARGETS[:4]) ** 2)

        return regress(rate, key, epochs=40, batch_size=5, validate=validate, patience=4)

    rates, keys = jnp.array([0.002, 0.2, 1e6], jnp.float32), jax.random.split(KEY, 3)
    lanes, alone = jax.jit(jax.vmap(run))(rates, keys), jax.jit(run)
    assert lanes.diverged.tolist() == [False, False, True] and np.isnan(lanes.params[2]).all()
    assert lanes.epochs[0] != lanes.epochs[1]
    for lane in range(2):
        fit = alone(rates[lane], keys[lane])
        assert fit.epochs == lanes.epochs[lane]
        np.testing.assert_allclose(lanes.params[lane], fit.params, rtol=1e-4)


def test_a_score_that_is_never_a_number_counts_as_diverged():
    assert np.isnan(climb(epochs=3, validate=lambda height, _: height * jnp.nan).params)


@pytest.mark.parametrize("rate", [0.5, 0.1])
def test_dropout_is_unbiased_and_independent(rate):
    units = np.asarray(jax.jit(drop_units, static_argnums=2)(KEY, jnp.ones((45, 4000)), rate))
    assert (units == 0).mean() == pytest.approx(rate, abs=0.005)
    assert units.mean() == pytest.approx(1, abs=0.01)
    assert np.abs(np.corrcoef(units) - np.eye(45)).max() < 0.08


def test_mlp_matches_numpy():
    network = MLP((4,), 2, jnp.tanh, batch_norm=True)
    variables = jax.jit(network.init)(KEY, INPUTS)
    outputs, updated = jax.jit(lambda v: network.apply(v, INPUTS, True, mutable=True))(variables)
    hidden = np.tanh(INPUTS @ variables["params"]["hidden_0"]["kernel"])
    normed = (hidden - hidden.mean(axis=0)) / np.sqrt(hidden.var(axis=0) + 1e-5)
    np.testing.assert_allclose(outputs, normed @ variables["params"]["output"]["kernel"], atol=1e-5)
    moments = updated["batch_stats"]["BatchNorm_0"]
    np.testing.assert_allclose(moments["mean"], 0.1 * hidden.mean(axis=0), atol=1e-6)


class Noisy(nn.Module):
    @nn.compact
    def __call__(self, rows, deterministic):
        return nn.Dropout(0.5)(nn.BatchNorm(momentum=0.9)(rows, deterministic), deterministic)


def noisy_nnx():
    try:
        from flax import nnx
    except Exception:  # what it raises depends on the version of JAX
        pytest.skip("flax.nnx does not import")
    rngs = nnx.Rngs(0)
    return nnx.Sequential(nnx.BatchNorm(3, momentum=0.9, rngs=rngs), nnx.Dropout(0.5, rngs=rngs))


@pytest.mark.parametrize("make", [Noisy, noisy_nnx])
def test_modules_drop_units_and_track_moments_only_in_training(make):
    network = pickle.loads(pickle.dumps(adapter.checked_network("network", make())))
    assert network == adapter.checked_network("network", make())

    @jax.jit
    def outputs(key):
        params, state = adapter.initialise(network, KEY, INPUTS)
        trained, state = adapter.run(network, params, state, INPUTS, key)
        return trained, adapter.run(network, params, state, INPUTS)[0]

    (trained, tested), (again, _) = (jax.device_get(outputs(k)) for k in jax.random.split(KEY))
    mean, variance, kept = INPUTS.mean(axis=0), INPUTS.var(axis=0), trained != 0
    assert 0.2 < kept.mean() < 0.8 and (kept != (again != 0)).any()
    np.testing.assert_allclose(trained, 2 * kept * (INPUTS - mean) / variance**0.5, rtol=1e-3)
    expected = (INPUTS - 0.1 * mean) / np.sqrt(0.9 + 0.1 * variance)
    np.testing.assert_allclose(tested, expected, rtol=1e-3)
