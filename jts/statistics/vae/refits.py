"""The paper's distance and test: VAEs fitted from fresh starts, decoding independent draws."""

from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array

from jts.inputs.pool import pool_samples
from jts.inputs.samples import SampleLike, read_samples
from jts.numerics.checks import check_choice, check_count
from jts.numerics.device import argsort, memory_budget
from jts.numerics.frozen import static
from jts.numerics.keys import check_key
from jts.numerics.tiles import even_split, map_tiles
from jts.resampling.statistic import Layout, Statistic
from jts.statistics.neural.training import Fit
from jts.statistics.vae.model import Autoencoder, check_rows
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
    sample is not at 0 from itself: compare with two halves of one sample. The 2 x `n_refits`
    models train side by side, as many at once as fit in memory. `vae` is `VAE()` by default.

    >>> x = jax.random.normal(jax.random.key(1), (40, 2))
    >>> from jts.vae import MLP
    >>> linear = VAE(encoder=MLP(()), decoder=MLP(()))
    >>> divergence_samples(jax.random.key(0), x, x + 1, linear, n_draws=50).shape
    (1, 50)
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
    def side_by_side(keys: Array) -> Array:
        if len(x) == len(y):  # one batch for both samples, so that the training compiles once
            rows = jnp.tile(jnp.stack([x, y]), (len(keys), 1, 1))
            both = jax.vmap(model.train)(keys[:, :2].reshape(-1, *key.shape), rows)
            fits = [jax.tree.map(lambda leaf, i=i: leaf[i::2], both) for i in range(2)]
        else:
            train = jax.vmap(model.train, (0, None))
            fits = [train(keys[:, 0], x), train(keys[:, 1], y)]
        return jax.vmap(partial(_divergences, model, n_draws))(keys[:, 2], *fits)

    at_once, _ = _refits_at_once(model, len(x), len(y), count)
    keys = jax.random.split(key, 3 * count).reshape(count, 3, *key.shape)
    return map_tiles(lambda indices: side_by_side(keys[indices]), jnp.arange(count), at_once)


def _refits_at_once(model: Autoencoder, n: int, m: int, count: int) -> tuple[int, int]:
    """How many refits train side by side, and the bytes that they take."""
    each = 2 * model.training_bytes(max(n, m, DRAWS_AT_ONCE))
    at_once = even_split(count, memory_budget() // each)
    return at_once, at_once * each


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
    def reads(self) -> str:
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
