"""The paper's distance and test: VAEs fitted from fresh starts, decoding independent draws."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array, lax

from jts.inputs.samples import SampleLike
from jts.numerics.checks import check_choice, check_count
from jts.numerics.device import argsort
from jts.numerics.frozen import derived, static
from jts.numerics.keys import check_key
from jts.numerics.memory import SEPARATE, batch_size, working_bytes
from jts.numerics.tiles import even_split, map_tiles
from jts.resampling.labellings import Labellings
from jts.resampling.pool import Pool
from jts.resampling.statistic import Layout, MassStatistic, Statistic
from jts.statistics.neural.training import Fit
from jts.statistics.vae.model import WHY_DIVERGED, Autoencoder, check_rows
from jts.statistics.vae.settings import VAE, check_vae

MAX_ROWS = 200_000
DRAWS_AT_ONCE = 256


def divergence_samples(
    key: Array,
    x: SampleLike,
    y: SampleLike,
    vae: VAE | None = None,
    *,
    n_refits: int = 1,
    n_draws: int = 1000,
) -> Array:
    """The paper's Algorithm 1: (n_refits, n_draws) samples of the divergence between two VAEs.

    Each refit trains one VAE on x, (n, ...), and one on y, (m, ...), from fresh starts. Each draw
    decodes a latent of its own with either, and records (KL(P1, P2) + KL(P2, P1)) / 2d. So a
    sample is not at 0 from itself: compare with two halves of one sample. The refits
    train side by side, in batches that fit in memory. `vae` is `VAE()` by default.

    >>> x = jax.random.normal(jax.random.key(1), (40, 2))
    >>> from jts.vae import MLP
    >>> linear = VAE(encoder=MLP(()), decoder=MLP(()))
    >>> divergence_samples(jax.random.key(0), x, x + 1, linear, n_draws=50).shape
    (1, 50)
    """
    return _Refits(VAE() if vae is None else vae, n_refits, n_draws)(x, y, key=check_key(key))


class _Refits(MassStatistic):
    """The (n_refits, n_draws) divergence samples of each labelling."""

    pads = "always"
    batching = SEPARATE
    why_nan = WHY_DIVERGED

    vae: VAE
    n_refits: int = static()
    n_draws: int = static()
    fixed_sizes: bool = derived(False, fixed=True)

    def __post_init__(self) -> None:
        check_vae(self.vae)
        check_count("n_refits", self.n_refits)
        check_count("n_draws", self.n_draws)

    @property
    def reads(self) -> str:
        return self.vae.reads

    @property
    def random(self) -> bool:
        return True

    def bind(self, layout: Layout) -> Statistic:
        check_rows("x", layout.n)
        check_rows("y", layout.m)
        Autoencoder.of(self.vae, layout.row_shape)
        return self.updated(fixed_sizes=layout.fixed_sizes)

    def set_up(self, key: Array, pool: Pool) -> tuple[Array, Autoencoder, Array]:
        rows, _, _ = self.vae.scale(pool.rows, pool.count)
        return key, Autoencoder(self.vae, pool.rows.shape[1:]), rows

    def measure(self, state: tuple[Array, Autoencoder, Array], labellings: Labellings) -> Array:
        key, model, rows = state

        def samples(is_x: Array) -> Array:
            sides = jnp.stack([is_x, labellings.present & ~is_x])
            # Loops of one length for all labellings are much faster side by side.
            n = labellings.n[0] if self.fixed_sizes else is_x.sum(dtype=jnp.int32)
            counts = jnp.stack([n, labellings.count - n])
            chosen = argsort((~sides).astype(jnp.uint32))

            @jax.jit  # so that sizing the batch does not trace it a second time
            def refit(index: Array) -> Array:
                fit_key, draw_key = jax.random.split(jax.random.fold_in(key, index))
                both = lax.map(
                    lambda side: model.train(jax.random.fold_in(fit_key, side[0]), rows, *side[1:]),
                    (jnp.arange(2), counts, chosen),
                )
                fits = (jax.tree.map(lambda pair, i=i: pair[i], both) for i in range(2))
                return _divergences(model, self.n_draws, draw_key, *fits)

            indices = jnp.arange(self.n_refits)
            at_once = batch_size(working_bytes(refit, indices[0]), SEPARATE)
            return map_tiles(jax.vmap(refit), indices, even_split(self.n_refits, at_once))

        return jax.vmap(samples, in_axes=1)(labellings.labels)


def _divergences(model: Autoencoder, n_draws: int, key: Array, of_x: Fit, of_y: Fit) -> Array:
    def between(latents: Array) -> Array:
        first, _ = model.decode(of_x.params, of_x.state, latents[:, 0])
        second, _ = model.decode(of_y.params, of_y.state, latents[:, 1])
        return first.divergence(second)

    noise = jax.random.normal(key, (n_draws * 2 * model.vae.latent_size,), of_x.losses.dtype)
    return map_tiles(between, noise.reshape(n_draws, 2, -1), even_split(n_draws, DRAWS_AT_ONCE))


def training_tolerance(scores: Array) -> Array:
    """Training loses about half of the digits, and leaves equal models a little apart."""
    eps = jnp.finfo(scores.dtype).eps
    return jnp.sqrt(eps) * (jnp.where(jnp.isfinite(scores), scores, 0) + 10 * eps)


class RefitDivergence(_Refits):
    """The mean or median of the divergence samples, as `VAEDivergence.paper()` makes it."""

    average: Literal["mean", "median"] = static()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("average", self.average, "mean", "median")

    @property
    def name(self) -> str:
        return "VAEDivergence.paper"

    def bind(self, layout: Layout) -> Statistic:
        layout.limit(self, "rows", MAX_ROWS, "VAEDivergence(), which fits only once")
        return super().bind(layout)

    def measure(self, state: tuple[Array, Autoencoder, Array], labellings: Labellings) -> Array:
        samples = super().measure(state, labellings).reshape(labellings.batch, -1)
        return samples.mean(axis=1) if self.average == "mean" else jnp.median(samples, axis=1)

    def tolerance(self, state: Any, scores: Array) -> Array:
        return training_tolerance(scores)
