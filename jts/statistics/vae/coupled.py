"""The default VAE distance: two copies of one pooled model, which share all their randomness.

One VAE is fitted to the pooled rows. For each labelling, one copy is fine-tuned on x and one on
y, by a step of EM from the pooled posteriors q(z | row):

    latent law   N(mu, L L'), the moments of q(z | row) over the copy's rows
    decoder      a few epochs of gradient descent on E_q[-log p(row | z)]

Each copy then decodes mu + L e, for the same draws e ~ N(0, I). D is the mean divergence between
the two decoded laws, which is the symmetric KL, over 2d, between the copies' laws of (e, row).
"""

import math
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jts.numerics.checks import check_between, check_count
from jts.numerics.device import cache_sized
from jts.numerics.frozen import Frozen, static
from jts.numerics.memory import backward_numbers, count_numbers, in_bytes
from jts.numerics.products import matmul
from jts.numerics.ranks import equal_row_ids
from jts.numerics.tiles import even_split, map_tiles
from jts.resampling.statistic import Layout, Statistic
from jts.statistics.neural.training import train
from jts.statistics.vae.likelihoods import Gaussian, Law
from jts.statistics.vae.model import Autoencoder
from jts.statistics.vae.refits import RefitDivergence, training_tolerance
from jts.statistics.vae.scaling import tame_tails
from jts.statistics.vae.settings import VAE, check_vae

MAX_ROWS = 1_000_000
MAX_POOLED_FIT_ROWS = 10_000  # fine-tuning sees all the rows
LEAST_BATCHES, LARGEST_BATCH = 4, 1024
CURVATURE_ROWS, CURVATURE_STEPS = 256, 8
LATENT_JITTER = 1e-4
CPU_BYTES = 2**25  # larger batches of models only fall out of the cache


class PooledFit(Frozen):
    """All that the copies share."""

    model: Autoencoder
    params: Any  # of the decoder alone
    state: Any
    rows: Array
    posteriors: Gaussian
    row_ids: Array  # shared by equal rows
    key: Array  # of the batch order and the latent noise
    draws: Array

    def loss(self, params: Any, state: Any, batch: Any, weights: Array, key: Array) -> Any:
        rows, posteriors = batch
        law, _ = self.model.decode(params, self.state, posteriors.sample(key))
        return (weights * law.even_loss(rows)).sum(), state


class VAEDivergence(Statistic):
    """The symmetric KL, over 2d, between two copies of a pooled VAE, fine-tuned on x and on y.

    It is 0 for a sample against itself and ignores each column's units. A shift of one standard
    deviation in every column gives a value of the order of 1/2. Calling it takes a key.
    After one fit, a labelling costs 2 x `epochs` passes of the decoder over the N pooled rows.

    Args:
        vae: the pooled model's settings.
        epochs: passes of fine-tuning. More of them raise D, and the weight of fine detail in it.
        step_size: the first step, as a share of 1 / curvature. It falls to 0 along a line.
        n_draws: how many latents both copies decode.

    `paper()` is the form of Inácio, Izbicki and Gyires-Tóth, "Distance Assessment and Hypothesis
    Testing of High-Dimensional Samples using Variational Autoencoders".

    >>> import jax, jts
    >>> x = jax.random.normal(jax.random.key(1), (60, 3))
    >>> float(jts.VAEDivergence()(x, x, key=jax.random.key(0)))
    0.0
    """

    vae: VAE = VAE()
    epochs: int = static(default=3)
    step_size: Any = 1.0
    n_draws: int = static(default=256)

    def __post_init__(self) -> None:
        check_vae(self.vae)
        check_count("epochs", self.epochs)
        check_between("step_size", self.step_size, 0, 2)
        check_count("n_draws", self.n_draws)

    @staticmethod
    def paper(
        vae: VAE | None = None,
        *,
        n_refits: int = 1,
        average: Literal["mean", "median"] = "median",
        n_draws: int = 10_000,
    ) -> RefitDivergence:
        """The paper's Algorithm 2, with its errata corrected: the average of `divergence_samples`.

        Every labelling trains 2 x `n_refits` models from fresh starts, by default `VAE.paper()`.

        >>> VAEDivergence.paper(n_refits=5).vae.latent_size
        20
        """
        return RefitDivergence(VAE.paper() if vae is None else vae, n_refits, average, n_draws)

    @property
    def reads(self) -> str:
        return self.vae.reads

    @property
    def random(self) -> bool:
        return True

    def bind(self, layout: Layout) -> Statistic:
        layout.limit(self, "rows", MAX_ROWS, "a subsample")
        Autoencoder.of(self.vae, layout.row_shape)
        return self

    def max_batch(self, layout: Layout, budget: int) -> int:
        model = Autoencoder(self.vae, layout.row_shape)
        params, state = model.shapes()

        def losses(params: Any, state: Any, model: Autoencoder, latents: Array) -> Array:
            return model.decode(params, state, latents)[0].even_loss(jnp.zeros(model.columns))

        size = max(_batch_size(layout.rows), self.n_draws), self.vae.latent_size
        latents = jax.ShapeDtypeStruct(size, jnp.float32)
        kept = backward_numbers(losses, params, state, model, latents)
        weights = layout.rows * (self.vae.latent_size + 4)
        # The backward pass makes about as much again as it kept.
        each_copy = in_bytes(4 * count_numbers(params["decoder"]) + 2 * kept + weights)
        return max(1, cache_sized(budget, CPU_BYTES) // (2 * each_copy))

    def prepare(self, key: Array, pooled: Array) -> tuple[PooledFit, Array]:
        keys = jax.random.split(key, 4)
        model, given = Autoencoder(self.vae, pooled.shape[1:]), pooled.reshape(len(pooled), -1)
        gaussian = self.vae.likelihood == "gaussian"
        rows = tame_tails(given) if gaussian else self.vae.scaling(given).apply(given)
        fit = model.train(keys[0], rows[:MAX_POOLED_FIT_ROWS])
        posteriors = map_tiles(
            lambda rows: model.encode(fit.params, fit.state, rows)[0], rows, _batch_size(len(rows))
        )
        draws = jax.random.normal(keys[1], (self.n_draws, self.vae.latent_size), rows.dtype)
        decoder, row_ids = {"decoder": fit.params["decoder"]}, equal_row_ids(given)
        shared = PooledFit(model, decoder, fit.state, rows, posteriors, row_ids, keys[2], draws)
        return shared, _curvature(keys[3], shared)

    def evaluate(self, state: tuple[PooledFit, Array], labels: Array) -> Array:
        def divergence(is_x: Array) -> Array:
            laws = jax.vmap(lambda chosen: self._copy(*state, chosen))(jnp.stack([is_x, ~is_x]))
            of_x, of_y = (jax.tree.map(lambda pair, i=i: pair[i], laws) for i in range(2))
            return of_x.divergence(of_y).mean()

        return jax.vmap(divergence, in_axes=1)(labels)

    def tolerance(self, state: Any, scores: Array) -> Array:
        return training_tolerance(scores)

    def _copy(self, shared: PooledFit, curvature: Array, chosen: Array) -> Law:
        """Fine-tunes a copy on the chosen rows, and decodes the shared draws with it."""
        weights = _chosen_shares(shared.row_ids, chosen).astype(shared.rows.dtype)
        size = _batch_size(len(weights))
        steps = self.epochs * math.ceil(len(weights) / size)
        optimiser = optax.chain(
            # No step moves the outputs by much more than one unit each, even on a lone row.
            optax.clip_by_global_norm(jnp.sqrt(curvature * shared.model.columns)),
            # Falling steps average out the noise of the batches.
            optax.sgd(lambda step: self.step_size / curvature * (1 - step / steps)),
        )
        fit = train(
            shared.key,
            shared.loss,
            optimiser,
            shared.params,
            (shared.rows, shared.posteriors),
            epochs=self.epochs,
            batch_size=size,
            weights=weights,
        )
        latents = _match_moments(shared.draws, shared.posteriors, weights / weights.sum())
        return shared.model.decode(fit.params, shared.state, latents)[0]


def _batch_size(rows: int) -> int:
    return even_split(rows, min(math.ceil(rows / LEAST_BATCHES), LARGEST_BATCH))


def _chosen_shares(row_ids: Array, chosen: Array) -> Array:
    """For each row, the share of its equals that are among the (N,) chosen.

    As weights these give the chosen rows' empirical law, and depend on nothing but that law.
    """
    count = partial(jnp.bincount, row_ids, length=len(row_ids))
    return count(chosen.astype(jnp.int32))[row_ids] / count()[row_ids]


def _match_moments(draws: Array, posteriors: Gaussian, shares: Array) -> Array:
    """Gives N(0, I) draws the mean and covariance of a mixture of the posteriors."""
    mean = matmul(shares, posteriors.mean)
    gaps = posteriors.mean - mean
    within = jnp.diag(matmul(shares, posteriors.variance) + LATENT_JITTER)
    root = jnp.linalg.cholesky(matmul(gaps.T * shares, gaps) + within)
    return mean + matmul(draws, root.T)


def _curvature(key: Array, shared: PooledFit) -> Array:
    """The top eigenvalue of the fine-tuning loss's Hessian on the pool, by power iteration."""
    batch = jax.tree.map(lambda leaf: leaf[:CURVATURE_ROWS], (shared.rows, shared.posteriors))
    weights = jnp.ones_like(batch[0][:, 0]) / len(batch[0])
    slopes = jax.grad(lambda params: shared.loss(params, None, batch, weights, key)[0])
    start, hessian_times = jax.linearize(slopes, shared.params)

    def iterate(vector: Any, _: None) -> tuple[Any, Array]:
        length = jnp.maximum(optax.tree.norm(vector), jnp.finfo(weights.dtype).eps)
        product = hessian_times(jax.tree.map(lambda leaf: leaf / length, vector))
        return product, optax.tree.norm(product)

    # An output's own bias has curvature 1, so nothing smaller is right for a Gaussian.
    return jnp.maximum(lax.scan(iterate, start, length=CURVATURE_STEPS)[1][-1], 1)
