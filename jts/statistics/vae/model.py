"""A variational autoencoder on scaled rows: its two laws, its loss and its training."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.custom_batching import sequential_vmap

from jts.numerics.device import argsort
from jts.numerics.frozen import Frozen, static
from jts.numerics.memory import backward_numbers, count_numbers, in_bytes
from jts.statistics.neural.training import Fit, train
from jts.statistics.vae import networks
from jts.statistics.vae.likelihoods import Bernoulli, Gaussian, Law
from jts.statistics.vae.settings import VAE, check_vae

VALIDATION_SHARE, MAX_VALIDATION_ROWS = 0.1, 5000
MAX_LOG_VARIANCE = 20.0
MAX_COLUMNS = 200_000


class Autoencoder(Frozen):
    """A VAE sized for rows of one shape. Its methods take them flattened and scaled.

    `params` and `state` each hold an "encoder" and a "decoder".
    """

    vae: VAE
    row_shape: tuple[int, ...] = static()

    @classmethod
    def of(cls, vae: VAE, row_shape: tuple[int, ...]) -> "Autoencoder":
        check_vae(vae)
        if math.prod(row_shape) > MAX_COLUMNS:
            raise ValueError(
                f"A VAE takes at most {MAX_COLUMNS:,} columns, not {math.prod(row_shape):,}. "
                "Downsample the rows, or use Energy() or MMD()."
            )
        return cls(vae, row_shape)

    @property
    def columns(self) -> int:
        return math.prod(self.row_shape)

    def _outputs(self, part: str) -> tuple[tuple[str, ...], int]:
        """The kinds of number that a network returns, and how many of each."""
        logits = part == "decoder" and self.vae.likelihood == "bernoulli"
        size = self.columns if part == "decoder" else self.vae.latent_size
        return ("logits",) if logits else ("means", "log variances"), size

    def _network(self, part: str) -> Any:
        kinds, size = self._outputs(part)
        return networks.with_outputs(getattr(self.vae, part), len(kinds) * size)

    def _shaped(self, rows: Array) -> Array:
        return rows.reshape(len(rows), *(self.row_shape or (1,)))

    def initialise(self, key: Array, dtype: Any) -> tuple[Any, Any]:
        inputs = {
            "encoder": self._shaped(jnp.zeros((1, self.columns), dtype)),
            "decoder": jnp.zeros((1, self.vae.latent_size), dtype),
        }
        params, state = {}, {}
        for part, part_key in zip(inputs, jax.random.split(key), strict=True):
            fresh = networks.initialise(self._network(part), part_key, inputs[part])
            params[part], state[part] = fresh
        return params, state

    def shapes(self) -> tuple[Any, Any]:
        """The parameters and the state, as shapes only."""
        return jax.eval_shape(lambda: self.initialise(jax.random.key(0), jnp.float32))

    def _run(self, part: str, params: Any, state: Any, inputs: Array, key: Array | None) -> Any:
        outputs, updated = networks.run(self._network(part), params[part], state[part], inputs, key)
        pieces = networks.split_outputs(part, outputs, *self._outputs(part))
        return [piece.astype(inputs.dtype) for piece in pieces], state | {part: updated}

    def encode(self, params: Any, state: Any, rows: Array, key: Array | None = None) -> Any:
        """q(z | row) and the new state. With a key, the network is in training mode."""
        (mean, log_variance), state = self._run("encoder", params, state, self._shaped(rows), key)
        bounded = jnp.clip(log_variance, -MAX_LOG_VARIANCE, MAX_LOG_VARIANCE)
        return Gaussian(mean, jnp.exp(bounded)), state

    def decode(
        self, params: Any, state: Any, latents: Array, key: Array | None = None
    ) -> tuple[Law, Any]:
        """p(row | z) and the new state. With a key, the network is in training mode."""
        outputs, state = self._run("decoder", params, state, latents, key)
        if self.vae.likelihood == "bernoulli":
            return Bernoulli(*outputs), state
        mean, log_variance = outputs
        floor = jnp.asarray(self.vae.variance_floor, mean.dtype)
        return Gaussian(mean, floor + jnp.exp(jnp.minimum(log_variance, MAX_LOG_VARIANCE))), state

    def negative_elbo(
        self, params: Any, state: Any, rows: Array, key: Array, training: bool
    ) -> tuple[Array, Any]:
        """One value a row, from one draw of its latent; and the new state."""
        keys = jax.random.split(key, 3) if training else (None, key, None)
        posterior, state = self.encode(params, state, rows, keys[0])
        law, state = self.decode(params, state, posterior.sample(keys[1]), keys[2])
        return law.surprise(rows) + posterior.from_prior().sum(axis=-1), state

    def train(self, key: Array, rows: Array) -> Fit:
        """Trains from a fresh start, on at least two rows."""
        vae, keys = self.vae, jax.random.split(key, 4)
        order = argsort(jax.random.bits(keys[0], (len(rows),), jnp.uint32))
        held_out, kept = jnp.split(rows[order], [validation_rows(len(rows))])
        # Batched, the many random draws of a start take several times as long to compile.
        params, state = sequential_vmap(lambda key: self.initialise(key, rows.dtype))(keys[1])

        def loss(params: Any, state: Any, batch: Array, weights: Array, key: Array) -> Any:
            losses, state = self.negative_elbo(params, state, batch, key, training=True)
            return (weights * losses).sum(), state

        def validate(params: Any, state: Any) -> Array:
            # The same noise in every epoch, so that only the model differs between scores.
            return self.negative_elbo(params, state, held_out, keys[2], training=False)[0].mean()

        rate = min(0.01, 0.1 / math.sqrt(self.columns))
        return train(
            keys[3],
            loss,
            optax.adamax(rate if vae.learning_rate is None else vae.learning_rate),
            params,
            kept,
            state=state,
            epochs=vae.epochs,
            batch_size=vae.batch_sizes(),
            validate=validate,
            patience=vae.patience,
            halve_after=math.ceil(vae.patience / 3),
        )

    def training_bytes(self, rows: int) -> int:
        """About the most memory that training one model on this many rows takes."""
        params, state = self.shapes()
        batch = min(rows, max(*self.vae.batch_sizes().values(), validation_rows(rows)))

        def losses(params: Any, state: Any, model: Autoencoder, batch: Array) -> Array:
            return model.negative_elbo(params, state, batch, jax.random.key(0), training=True)[0]

        inputs = jax.ShapeDtypeStruct((batch, self.columns), jnp.float32)
        # The current and best weights, two moments, the slopes, and the copies that loops make.
        numbers = 10 * count_numbers(params) + 3 * rows * self.columns
        return in_bytes(numbers + backward_numbers(losses, params, state, self, inputs))


def validation_rows(rows: int) -> int:
    return min(max(1, round(VALIDATION_SHARE * rows)), MAX_VALIDATION_ROWS)


def check_rows(name: str, rows: int) -> None:
    if rows < 2:
        raise ValueError(
            f"{name} needs at least 2 rows, one to train on and one to validate, not {rows}."
        )
