"""The paper's distance and test: VAEs fitted from fresh starts, decoding independent draws."""

from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array

from jts.core.device import argsort, even_split, map_tiles, memory_budget
from jts.core.frozen import check_choice, check_count, static
from jts.core.pool import pool_samples
from jts.core.samples import SampleLike, read_samples
from jts.core.statistic import Layout, Statistic, check_key
from jts.neural.training import Fit
from jts.vae.model import Autoencoder, check_rows
from jts.vae.settings import VAE, check_vae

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
    sample is not at 0 from itself: compare with two halves of one sample. The 2 x `n_refits`
    models train side by side, as many at once as fit in memory. `vae` is `VAE()` by default.

    >>> x = jax.random.normal(jax.random.key(1), (40, 2))
    >>> divergence_samples(jax.random.key(0), x, x + 1, n_refits=3, n_draws=50).shape
    (3, 50)
    """
    key = check_key(key)
    check_count("n_refits", n_refits)
    check_count("n_draws", n_draws)
    samples = read_samples({"x": x, "y": y})
    for name, sample in zip("xy", samples, strict=True):
        check_rows(name, len(sample))
    model = Autoencoder.of(VAE() if vae is None else vae, samples[0].row_shape)
    pool = pool_samples(samples, model.vae.reads)
    return _samples(key, pool.rows, pool.finite, model, len(samples[0]), n_refits, n_draws)


@partial(jax.jit, static_argnames=("n", "n_refits", "n_draws"))
def _samples(
    key: Array, rows: Array, finite: Array, model: Autoencoder, n: int, n_refits: int, n_draws: int
) -> Array:
    x, y = jnp.split(_scaled(model.vae, rows), [n])
    return jnp.where(finite, _refits(key, model, x, y, n_refits, n_draws), jnp.nan)


def _scaled(vae: VAE, pooled: Array) -> Array:
    rows = pooled.reshape(len(pooled), -1)
    return vae.scaling(rows).apply(rows)


def _refits(key: Array, model: Autoencoder, x: Array, y: Array, count: int, n_draws: int) -> Array:
    at_once = _refits_at_once(model, len(x), len(y), count)[0] if count > 1 else 1
    keys = jax.vmap(partial(jax.random.fold_in, key))
    refit = jax.vmap(lambda key: _refit(key, model, x, y, n_draws))
    return map_tiles(lambda indices: refit(keys(indices)), jnp.arange(count), at_once)


def _refits_at_once(model: Autoencoder, n: int, m: int, count: int) -> tuple[int, int]:
    """How many refits train side by side, and the bytes that they take."""
    each = 2 * model.training_bytes(max(n, m, DRAWS_AT_ONCE))
    at_once = even_split(count, memory_budget() // each)
    return at_once, at_once * each


def _refit(key: Array, model: Autoencoder, x: Array, y: Array, n_draws: int) -> Array:
    keys = jax.random.split(key, 3)
    if len(x) == len(y):
        both = jax.vmap(model.train)(keys[:2], jnp.stack([x, y]))
        fits = [jax.tree.map(lambda pair, i=i: pair[i], both) for i in range(2)]
    else:
        fits = [model.train(keys[0], x), model.train(keys[1], y)]

    def decode(fit: Fit, latents: Array) -> Any:
        return model.decode(fit.params, fit.state, latents)[0]

    def divergences(latents: Array) -> Array:
        return decode(fits[0], latents[:, 0]).divergence(decode(fits[1], latents[:, 1]))

    latents = jax.random.normal(keys[2], (n_draws, 2, model.vae.latent_size), x.dtype)
    return map_tiles(divergences, latents, even_split(n_draws, DRAWS_AT_ONCE))


def training_tolerance(scores: Array) -> Array:
    """Training loses about half of the digits, and leaves equal models a little apart."""
    eps = jnp.finfo(scores.dtype).eps
    return jnp.sqrt(eps) * (jnp.where(jnp.isfinite(scores[0]), scores[0], 0) + 10 * eps)


class RefitDivergence(Statistic):
    """The mean or median of the divergence samples, as `VAEDivergence.paper()` makes it."""

    vae: VAE
    n_refits: int = static()
    average: Literal["mean", "median"] = static()
    n_draws: int = static()

    def __post_init__(self) -> None:
        check_vae(self.vae)
        check_count("n_refits", self.n_refits)
        check_choice("average", self.average, "mean", "median")
        check_count("n_draws", self.n_draws)

    @property
    def reads(self) -> str:  # type: ignore[override]
        return self.vae.reads

    @property
    def name(self) -> str:
        return "VAEDivergence.paper"

    @property
    def random(self) -> bool:
        return True

    def bind(self, layout: Layout) -> Statistic:
        layout.require_rows(self, 2)
        layout.limit(self, "rows", MAX_ROWS, "VAEDivergence(), which fits only once")
        if not layout.fixed_sizes:
            raise ValueError(
                f"{self.name} needs the same sample sizes in every labelling, but the design's "
                "clusters differ in size. Use VAEDivergence(), or clusters of one size."
            )
        model = Autoencoder.of(self.vae, layout.row_shape)
        return _SizedRefits(model.vae, self.n_refits, self.average, self.n_draws, layout.n)


class _SizedRefits(RefitDivergence):
    """Knows the size of x, so that each model trains on its own rows alone."""

    n: int = static()

    def max_batch(self, layout: Layout, budget: int) -> int:
        model = Autoencoder(self.vae, layout.row_shape)
        return max(1, budget // _refits_at_once(model, layout.n, layout.m, self.n_refits)[1])

    def prepare(self, key: Array, pooled: Array) -> tuple[Array, Autoencoder, Array]:
        return key, Autoencoder(self.vae, pooled.shape[1:]), _scaled(self.vae, pooled)

    def evaluate(self, state: tuple[Array, Autoencoder, Array], labels: Array) -> Array:
        key, model, rows = state

        def divergence(is_x: Array) -> Array:
            x, y = jnp.split(rows[argsort((~is_x).astype(jnp.uint32))], [self.n])
            samples = _refits(key, model, x, y, self.n_refits, self.n_draws)
            return jnp.mean(samples) if self.average == "mean" else jnp.median(samples)

        return jax.vmap(divergence, in_axes=1)(labels)

    def tolerance(self, state: Any, scores: Array) -> Array:
        return training_tolerance(scores)
