"""The VAE's formulas and scalings against SciPy and plain NumPy. Nothing here trains."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats
from support import KEY

from jts.numerics.memory import count_numbers
from jts.numerics.ranks import equal_row_ids
from jts.statistics.vae.coupled import _shared_by_equals
from jts.statistics.vae.model import Autoencoder
from jts.statistics.vae.scaling import standard_scale, unit_scale
from jts.vae import MLP, VAE, Bernoulli, Gaussian, bernoulli_divergence, gaussian_divergence

RNG = np.random.default_rng(0)


def test_gaussian_divergence_matches_quadrature():
    means, variances = RNG.normal(size=(2, 3)), RNG.uniform(0.3, 3, (2, 3))
    p, q = (stats.norm(mean, np.sqrt(var)) for mean, var in zip(means, variances, strict=True))
    both_ways, _ = integrate.quad_vec(
        lambda t: (p.pdf(t) - q.pdf(t)) * (p.logpdf(t) - q.logpdf(t)), -25, 25
    )
    found = jax.jit(gaussian_divergence)(means[0], variances[0], means[1], variances[1])
    assert found == pytest.approx(both_ways.sum() / 6, rel=1e-5)


@pytest.mark.parametrize("scale", [0.1, 1, 10])
def test_a_shift_of_one_deviation_gives_a_half(scale):
    found = gaussian_divergence(np.zeros(4), scale**2, np.full(4, scale), scale**2)
    assert found == pytest.approx(0.5, rel=1e-6)


def test_bernoulli_divergence_matches_scipy_and_survives_saturation():
    logits, divergence = RNG.normal(0, 3, (2, 5, 4)), jax.jit(bernoulli_divergence)
    p, q = (np.stack([chance, 1 - chance]) for chance in special.expit(logits))
    expected = (stats.entropy(p, q) + stats.entropy(q, p)).sum(axis=-1) / 8
    np.testing.assert_allclose(divergence(*logits), expected, rtol=1e-5)
    saturated = divergence(np.array([[-1e4], [500.0], [20]]), np.array([[1e4], [500.0], [30]]))
    np.testing.assert_allclose(saturated, [1e4, 0, 5 * (np.exp(-20) - np.exp(-30))], rtol=1e-5)


@pytest.mark.parametrize("likelihood", ["gaussian", "bernoulli"])
def test_the_loss_is_the_negative_elbo(likelihood):
    """With one latent, E_q[log q - log p(row, z)] is an integral that SciPy can take."""
    model = Autoencoder(VAE(likelihood, 1, MLP(()), MLP(())), (2,))
    row, outputs = np.array([1.0, 0.0]), 4 if likelihood == "gaussian" else 2
    slopes, biases = RNG.normal(0, 0.5, (2, outputs))
    params = {
        "encoder": {"output": {"kernel": np.zeros((2, 2)), "bias": np.array([0.7, -1.0])}},
        "decoder": {"output": {"kernel": slopes[None], "bias": biases}},
    }
    posterior = stats.norm(0.7, np.exp(-0.5))

    def integrand(z):
        out = z * slopes + biases
        if likelihood == "gaussian":
            fit = stats.norm.logpdf(row, out[:2], np.sqrt(0.01 + np.exp(out[2:])))
        else:
            fit = stats.bernoulli.logpmf(row, special.expit(out))
        return posterior.pdf(z) * (posterior.logpdf(z) - stats.norm.logpdf(z) - fit.sum())

    rows, state = np.tile(row, (50_000, 1)), {"encoder": {}, "decoder": {}}
    losses = np.asarray(
        jax.jit(lambda r: model.negative_elbo(params, state, r, KEY, True)[0])(rows)
    )
    assert abs(losses.mean() - integrate.quad(integrand, -5, 6)[0]) < 4 * stats.sem(losses)


def test_fine_tuning_follows_the_natural_gradient():
    mean, log_variance, rows = RNG.normal(size=(3, 4))

    def loss(mean, log_variance):
        return Gaussian(mean, jnp.exp(log_variance)).even_loss(rows)

    expected = mean - rows, 1 - (mean - rows) ** 2 / np.exp(log_variance)
    slopes = jax.jit(jax.grad(loss, (0, 1)))(mean, log_variance)
    np.testing.assert_allclose(slopes, expected, rtol=1e-4)
    assert Bernoulli(np.zeros(4)).even_loss(np.ones(4)) == pytest.approx(4 * np.log(2))


def test_the_papers_network_has_its_published_size():
    params, _ = jax.eval_shape(lambda: Autoencoder(VAE.paper(), (10,)).initialise(KEY, float))
    assert count_numbers(params) == 195_060


def test_scalings():
    rows = (RNG.normal(size=(50, 3)) * [1e-20, 1e25, 0] + [0, 1e26, 7]).astype(np.float32)
    wild, nearest = rows.copy(), rows.astype(float)
    wild[3, 0], nearest[3, 0] = 1, np.delete(rows[:, 0], 3).max()
    scaled, scaler, count = jax.jit(standard_scale)(np.resize(wild, (70, 3)), 50)
    assert count == 1 and not scaled[:, 2].any()
    np.testing.assert_allclose(scaled[:50, :2], stats.zscore(nearest[:, :2]), atol=1e-4)
    np.testing.assert_allclose(scaler.undo(scaled)[:50], nearest, rtol=1e-3)
    for values, unit in (([3, 255, 9], 255), ([0.2, 0.6, 0], 1), ([3, 255, 9999999], 255)):
        scaled, scaler, _ = jax.jit(unit_scale)(np.float32(values)[:, None], 3)
        assert scaler.unit == unit and scaled.max() <= 1


def test_equal_rows_share_their_weight():
    rows = RNG.integers(-1, 2, (60, 3)) * RNG.choice([-1.0, 1.0], (60, 3))  # with both zeros
    chosen = RNG.random(60) < 0.3
    equal = (rows[:, None] == rows).all(axis=-1)
    padded, masses = np.resize(rows, (80, 3)), np.pad(np.float32(chosen), (0, 20))
    shares = jax.jit(lambda rows: _shared_by_equals(equal_row_ids(rows), masses, 60))(padded)
    shares, of_padding = np.split(np.asarray(shares), [60])
    assert not of_padding.any()
    np.testing.assert_allclose(shares, equal @ chosen.astype(int) / equal.sum(axis=1), rtol=1e-6)
