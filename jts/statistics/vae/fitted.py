"""Fits one VAE to one sample, and uses it in the sample's own units."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jts.inputs.pool import pool_samples, read_new_rows
from jts.inputs.samples import SampleLike, read_samples
from jts.numerics.checks import check_count
from jts.numerics.frozen import Frozen, static
from jts.numerics.keys import check_key
from jts.numerics.products import matmul
from jts.statistics.neural.training import Fit
from jts.statistics.vae.likelihoods import Bernoulli, Gaussian, Law
from jts.statistics.vae.model import Autoencoder, check_rows
from jts.statistics.vae.scaling import Scaling
from jts.statistics.vae.settings import VAE

SIGNAL_ROWS = 2048
LEAST_SIGNAL = 0.25  # what two Gaussian columns with correlation 1/7 would give


class FittedVAE(Frozen):
    """A trained VAE, with the weights of its best epoch. A pytree.

    Attributes:
        losses, validation_losses: each epoch's negative ELBO, in nats per scaled row; NaN once
            training has stopped.
        epochs: how many were run.
        latent_signal: the variance of the posterior mean along each of its principal axes,
            largest first. It is near 1 where the row fixes the latent, and 0 where it is unused.
        collapsed: whether no axis reaches 1/4. The model's columns are then nearly independent.
        diverged: whether training overflowed. All outputs are then NaN.
        params: the "encoder" and "decoder" weights.
    """

    model: Autoencoder
    training: Fit
    scaling: Scaling
    latent_signal: Array
    offset: Any = None  # taken off the columns in their own precision, before the scaling
    header: Any = static(default=None)

    @property
    def params(self) -> Any:
        return self.training.params

    @property
    def losses(self) -> Array:
        return self.training.losses

    @property
    def validation_losses(self) -> Array:
        return self.training.scores

    @property
    def epochs(self) -> Array:
        return self.training.epochs

    @property
    def diverged(self) -> Array:
        return self.training.diverged

    @property
    def collapsed(self) -> Array:
        return self.latent_signal[..., 0] < LEAST_SIGNAL

    def encode(self, rows: SampleLike) -> Gaussian:
        """The posterior of each of (k, ...) rows: `.mean` and `.variance`, (k, latent_size)."""
        return _encode(self, read_new_rows(self.header, rows, self.offset))

    def decode(self, latents: ArrayLike) -> Law:
        """The law of a row for each of (k, latent_size) latents, flattened to (k, d).

        A Gaussian has `.mean` and `.variance`, in the sample's units. A Bernoulli has `.logits`.
        """
        array, size = jnp.asarray(latents, self.scaling.unit.dtype), self.model.vae.latent_size
        if array.ndim != 2 or array.shape[1] != size:
            raise ValueError(f"latents must have shape (rows, {size}), not {array.shape}.")
        return _decode(self, array)

    def sample(self, key: Array, n: int) -> Array:
        """n new rows, in the sample's shape and units."""
        check_count("n", n)
        return _sample(check_key(key), self, n)

    def _decode_scaled(self, latents: Array) -> Law:
        return self.model.decode(self.params, self.training.state, latents)[0]

    def _in_units(self, scaled: Array) -> Array:
        rows = self.scaling.undo(scaled)
        return rows if self.offset is None else rows + self.offset.astype(rows.dtype)


def fit(key: Array, x: SampleLike, vae: VAE | None = None) -> FittedVAE:
    """Trains a VAE, by default `VAE()`, on x, (n, ...), in one compiled call.

    An epoch costs about 6 n operations for each parameter.

    >>> factor = jax.random.normal(jax.random.key(1), (200, 1))
    >>> x = factor + 0.3 * jax.random.normal(jax.random.key(2), (200, 4))
    >>> fitted = fit(jax.random.key(0), x)
    >>> bool(fitted.collapsed), fitted.sample(jax.random.key(3), 5).shape
    (False, (5, 4))
    """
    key = check_key(key)
    (sample,) = read_samples({"x": x})
    check_rows("x", len(sample))
    model = Autoencoder.of(VAE() if vae is None else vae, sample.row_shape)
    pool = pool_samples([sample], model.vae.reads)
    offset = pool.offset if model.vae.reads == "centred" else None
    return replace(_fit(key, pool.rows, pool.finite, model), offset=offset, header=sample.header)


@jax.jit
def _fit(key: Array, given: Array, finite: Array, model: Autoencoder) -> FittedVAE:
    given = given.reshape(len(given), -1)
    scaling = model.vae.scaling(given)
    rows = jnp.where(finite, scaling.apply(given), jnp.nan)
    training = model.train(key, rows)
    spaced = rows[:: 1 + len(rows) // SIGNAL_ROWS]
    means = model.encode(training.params, training.state, spaced)[0].mean
    gaps = means - means.mean(axis=0)
    signal = jnp.linalg.eigvalsh(matmul(gaps.T, gaps) / len(gaps))[::-1]
    return FittedVAE(model, training, scaling, signal)


@jax.jit
def _encode(fitted: FittedVAE, rows: Array) -> Gaussian:
    scaled = fitted.scaling.apply(rows.reshape(len(rows), -1)).astype(fitted.scaling.unit.dtype)
    return fitted.model.encode(fitted.params, fitted.training.state, scaled)[0]


@jax.jit
def _decode(fitted: FittedVAE, latents: Array) -> Law:
    law = fitted._decode_scaled(latents)
    if isinstance(law, Bernoulli):
        return law
    return Gaussian(fitted._in_units(law.mean), law.variance * fitted.scaling.unit**2)


@partial(jax.jit, static_argnames="n")
def _sample(key: Array, fitted: FittedVAE, n: int) -> Array:
    keys, model = jax.random.split(key), fitted.model
    latents = jax.random.normal(keys[0], (n, model.vae.latent_size), fitted.scaling.unit.dtype)
    rows = fitted._in_units(fitted._decode_scaled(latents).sample(keys[1]))
    return jnp.where(fitted.diverged, jnp.nan, rows).reshape(n, *model.row_shape)
