"""The default VAE distance: two copies of one pooled model, which share all their randomness.

One VAE is fitted to the pooled rows. For each labelling, one copy is fine-tuned on x and one on
y, by a step of EM from the pooled posteriors q(z | row):

    latent law   N(mu, L L'), the moments of q(z | row) over the copy's rows
    decoder      a few epochs of gradient descent on E_q[-log p(row | z)]

Each copy then decodes mu + L e, for the same draws e ~ N(0, I). D is the mean divergence between
the two decoded laws, which is the symmetric KL, over 2d, between the copies' laws of (e, row).
"""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jts.numerics.checks import check_between, check_count
from jts.numerics.frozen import Frozen, derived, static
from jts.numerics.memory import Batching
from jts.numerics.products import matmul
from jts.numerics.ranks import equal_row_ids
from jts.numerics.tiles import Count, present
from jts.resampling.labellings import Labellings
from jts.resampling.pool import Pool
from jts.resampling.statistic import Layout, MassStatistic, Statistic
from jts.statistics.neural.pairs import pull_apart
from jts.statistics.neural.rowwise import in_row_tiles
from jts.statistics.neural.training import train
from jts.statistics.vae.likelihoods import Gaussian, Law
from jts.statistics.vae.model import WHY_DIVERGED, Autoencoder
from jts.statistics.vae.refits import RefitDivergence, training_tolerance
from jts.statistics.vae.scaling import tame_tails
from jts.statistics.vae.settings import VAE, check_vae

MAX_ROWS = 1_000_000
MAX_POOLED_FIT_ROWS = 10_000  # fine-tuning sees all the rows
LEAST_STEPS, MOST_STEP_ROWS = 4, 1024  # in an epoch
BATCHES_PER_STEP, LEAST_BATCH = 4, 32  # a step skips the batches that padding would fill
CURVATURE_ROWS, CURVATURE_STEPS = 256, 8
LATENT_JITTER = 1e-4


class PooledFit(Frozen):
    """All that the copies share."""

    model: Autoencoder
    params: Any  # of the decoder alone
    state: Any
    rows: Array
    count: Count
    posteriors: Gaussian
    row_ids: Array  # shared by equal rows
    key: Array  # of the batch order and the latent noise
    draws: Array

    def loss(self, params: Any, state: Any, batch: Any, weights: Array, key: Array) -> Any:
        rows, posteriors = batch
        law, _ = self.model.decode(params, self.state, posteriors.sample(key))
        return (weights * law.even_loss(rows)).sum(), state


class VAEDivergence(MassStatistic):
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

    pads = "always"
    slow_to_compile = True
    batching = Batching(1, 16)  # more models at once only fall out of the cache
    why_nan = WHY_DIVERGED

    vae: VAE = VAE()
    epochs: int = static(default=3)
    step_size: Any = 1.0
    n_draws: int = static(default=256)
    pulls_apart: bool = derived(False, fixed=True)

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
        return RefitDivergence(VAE.paper() if vae is None else vae, n_refits, n_draws, average)

    @property
    def reads(self) -> str:
        return self.vae.reads

    @property
    def random(self) -> bool:
        return True

    @property
    def takes_weights(self) -> bool:
        return False

    def bind(self, layout: Layout) -> Statistic:
        layout.limit(self, "rows", MAX_ROWS, "a subsample")
        Autoencoder.of(self.vae, layout.row_shape)
        return self.updated(pulls_apart=layout.paired and self.vae.likelihood == "gaussian")

    def set_up(self, key: Array, pool: Pool) -> tuple[PooledFit, Array]:
        keys, count = jax.random.split(key, 4), pool.count
        model = Autoencoder(self.vae, pool.rows.shape[1:])
        given = (pull_apart(pool) if self.pulls_apart else pool).rows.reshape(pool.capacity, -1)
        gaussian = self.vae.likelihood == "gaussian"
        rows = tame_tails(given, count) if gaussian else self.vae.scale(given, count)[0]
        fitted_rows = jnp.minimum(count, MAX_POOLED_FIT_ROWS)
        fit = model.train(keys[0], rows[:MAX_POOLED_FIT_ROWS], fitted_rows)
        posteriors = in_row_tiles(
            lambda rows: model.encode(fit.params, fit.state, rows)[0], rows, count
        )
        draws = jax.random.normal(keys[1], (self.n_draws, self.vae.latent_size), rows.dtype)
        decoder, ids = {"decoder": fit.params["decoder"]}, equal_row_ids(given)
        shared = PooledFit(model, decoder, fit.state, rows, count, posteriors, ids, keys[2], draws)
        return shared, _curvature(keys[3], shared)

    def measure(self, state: tuple[PooledFit, Array], labellings: Labellings) -> Array:
        def divergence(masses: Array) -> Array:
            sides = jnp.maximum(jnp.stack([masses, -masses]), 0)
            laws = jax.vmap(lambda side: self._copy(*state, side))(sides)
            of_x, of_y = (jax.tree.map(lambda pair, i=i: pair[i], laws) for i in range(2))
            return of_x.divergence(of_y).mean()

        return jax.vmap(divergence, in_axes=1)(labellings.masses(state[0].rows.dtype))

    def tolerance(self, state: Any, scores: Array) -> Array:
        return training_tolerance(scores)

    def _copy(self, shared: PooledFit, curvature: Array, masses: Array) -> Law:
        """Fine-tunes a copy on rows of these masses, and decodes the shared draws with it."""
        count = shared.count
        weights = _shared_by_equals(shared.row_ids, masses, count)
        step_rows = -(-count // jnp.maximum(LEAST_STEPS, -(-count // MOST_STEP_ROWS)))
        steps = self.epochs * -(-count // step_rows)
        most_step_rows = min(len(weights) // LEAST_STEPS, MOST_STEP_ROWS)
        optimiser = optax.chain(
            # No step moves the outputs by much more than one unit each, even on a lone row.
            optax.clip_by_global_norm(jnp.sqrt(curvature * shared.model.columns)),
            # Falling steps average out the noise of the batches.
            optax.sgd(lambda step: self.step_size / curvature * (1 - step / steps)),
        )
        fit = train(
            jax.random.clone(shared.key),  # the same for every copy
            shared.loss,
            optimiser,
            shared.params,
            (shared.rows, shared.posteriors),
            epochs=self.epochs,
            count=count,
            batch_size=max(most_step_rows // BATCHES_PER_STEP, LEAST_BATCH),
            step_rows=step_rows,
            weights=weights,
        )
        latents = _match_moments(shared.draws, shared.posteriors, weights / weights.sum())
        return shared.model.decode(fit.params, shared.state, latents)[0]


def _shared_by_equals(row_ids: Array, masses: Array, count: Count) -> Array:
    """Spreads each real row's mass evenly over its equals.

    As weights these give the same empirical law, and depend on nothing but that law.
    """
    real = present(len(masses), count).astype(masses.dtype)
    totals, sizes = (jnp.bincount(row_ids, part, length=len(real)) for part in (masses, real))
    return real * totals[row_ids] / jnp.maximum(sizes[row_ids], 1)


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
    real = present(len(batch[0]), shared.count).astype(shared.rows.dtype)
    weights = real / real.sum()
    slopes = jax.grad(lambda params: shared.loss(params, None, batch, weights, key)[0])
    start, hessian_times = jax.linearize(slopes, shared.params)

    def iterate(vector: Any, _: None) -> tuple[Any, Array]:
        length = jnp.maximum(optax.tree.norm(vector), jnp.finfo(weights.dtype).eps)
        product = hessian_times(jax.tree.map(lambda leaf: leaf / length, vector))
        return product, optax.tree.norm(product)

    # An output's own bias has curvature 1, so nothing smaller is right for a Gaussian.
    return jnp.maximum(lax.scan(iterate, start, length=CURVATURE_STEPS)[1][-1], 1)
