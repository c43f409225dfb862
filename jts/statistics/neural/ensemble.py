"""Trains the networks behind a witness, and weighs them on validation rows.

A candidate is a weight penalty and a choice of inputs: all, or those that the screen found. It
has up to four members, each of which leaves another quarter of the training rows out. Their scores
on those rows give the candidate a z-score after every epoch, and it keeps its best epoch.

The witness averages the candidates with weights exp((z^2 - cost) / 4) / spread. That is a tempered
likelihood, which blends close candidates. The cost allows for the screen's having seen the
validation rows, and dividing by the spread keeps an overconfident candidate from drowning the rest.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jts.numerics.frozen import Frozen, static
from jts.numerics.products import matmul
from jts.numerics.scaling import thin
from jts.numerics.tiles import even_split, map_tiles, tile_rows
from jts.resampling.labellings import contrast
from jts.statistics.neural.features import ColumnScaler, Summaries
from jts.statistics.neural.networks import (
    LOSSES,
    PRODUCT_NETWORK,
    Network,
    init_and_apply,
    row_scores,
    with_columns,
)
from jts.statistics.neural.screen import relevance
from jts.statistics.neural.training import Fit, train

FOLDS, FOLD_ROWS = 4, 4096
AVERAGING = 0.1  # a validated model is a running mean of the weights over about ten steps
RUNAWAY_LOSS = 1e4  # f = 0 has a loss of at most 1
FULL_SPEED_INPUTS = 32
LEAST_TILE = 64


class Recipe(Frozen):
    """A classifier's settings, with every default filled in."""

    learning_rate: Any
    penalties: Any
    network: Network = static()
    optimiser: Any = static()  # built, or a function of the learning rate
    loss: str = static()
    epochs: int = static()
    batch_size: int = static()
    members: int = static()
    validate: bool = static()
    standardise: bool = static()
    screen: bool = static()


class Ensemble(Frozen):
    """A trained function of rows."""

    stages: tuple[Callable[[Array], Array], ...]  # from rows to inputs
    params: Any  # each leaf is (candidates, members, ...)
    gates: Array | None  # (candidates, inputs)
    weights: Array  # (candidates,); NaN if training diverged
    network: Network = static()

    def __call__(self, rows: Array) -> Array:
        def tile(inputs: Array) -> Array:
            for stage in self.stages:
                inputs = stage(inputs)
            candidate = partial(_member_scores, self.network, inputs)
            return matmul(self.weights, _each(candidate)(self.gates, self.params).mean(axis=1))

        networks = math.prod(jax.tree.leaves(self.params)[0].shape[:2])
        size = tile_rows(networks * (math.prod(rows.shape[1:]) + LEAST_TILE), len(rows))
        return map_tiles(tile, rows, even_split(len(rows), max(size, LEAST_TILE)))


def fit_ensemble(
    key: Array, recipe: Recipe, rows: Array, labels: Array, every_epoch: bool = False
) -> Ensemble:
    """Trains on rows and labels. With `every_epoch`, params and weights get an axis of epochs."""
    summary_key, start_key, order_key = jax.random.split(key, 3)
    stages: list[Any] = []
    if recipe.standardise:
        stages.append(ColumnScaler.fit(rows))
        rows = stages[-1](rows)
    if recipe.screen:
        stages.append(Summaries.fit(summary_key, rows))
        rows = stages[-1](rows)

    folds = _folds(labels)[: recipe.members] if recipe.validate else None
    penalties, gates, costs = _candidates(recipe, rows, labels)
    init, _ = init_and_apply(recipe.network)
    example = with_columns(rows[:1])
    starts = _each(lambda key: init(key, example))(jax.random.split(start_key, recipe.members))
    fit_one = partial(_fit_candidate, order_key, recipe, rows, labels, folds, starts, every_epoch)
    fits = _each(fit_one)(penalties, gates)

    weights = jnp.ones(1, fits.losses.dtype)
    if folds is not None:
        judge = partial(_validate, recipe.network, rows[folds], labels[folds])
        z, spread = _each(judge)(gates, fits.state)
        weights = jax.nn.softmax((jnp.maximum(z, 0) ** 2 - costs) / 4 - jnp.log(spread))
    sound = (fits.losses < RUNAWAY_LOSS).all(axis=0)
    if every_epoch:
        params = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), fits.observed)
    else:
        params = fits.state if recipe.validate else fits.params
        sound = sound[-1] & ~fits.diverged.any()
    weights = jnp.where(sound[..., None], weights, jnp.nan)
    return Ensemble(tuple(stages), params, gates, weights, recipe.network)


def epoch_scores(history: Ensemble, rows: Array) -> Array:
    """The (epochs, rows) scores of an ensemble that was fitted with `every_epoch`."""

    def score(epoch: tuple[Any, Array]) -> Array:
        return replace(history, params=epoch[0], weights=epoch[1])(rows)

    return jax.lax.map(score, (history.params, history.weights))


def _folds(labels: Array) -> Array:
    """(FOLDS, size) row indices, each fold with the same share of x.

    A fold takes a run of each sample's rows, which keeps pairs and clusters together.
    """
    seen = jnp.where(labels, jnp.cumsum(labels), jnp.cumsum(~labels))
    order = jnp.argsort((seen - 0.5) * jnp.abs(contrast(labels)))
    return thin(order[: len(labels) // FOLDS * FOLDS].reshape(FOLDS, -1).T, FOLD_ROWS).T


def _candidates(recipe: Recipe, inputs: Array, labels: Array) -> tuple[Array, Array | None, Any]:
    """Each candidate's penalty, its factors on the inputs, and the cost of having chosen those."""
    penalties = jnp.asarray(recipe.penalties, inputs.dtype).reshape(-1)
    if recipe.network != PRODUCT_NETWORK:
        return penalties, None, 0
    choices = [(jnp.ones(inputs[0].size, inputs.dtype), jnp.zeros((), inputs.dtype))]
    if recipe.screen:
        shares, cost = relevance(inputs, labels)
        choices.append((shares**2, cost))  # Adam would grow weights to undo a half-closed gate
    gates, costs = (
        jnp.repeat(jnp.stack(part), len(penalties), 0) for part in zip(*choices, strict=True)
    )
    # Adam moves all weights at one speed, so many open gates must narrow to keep a step small.
    length = jnp.linalg.norm(gates, axis=1, keepdims=True)
    gates /= jnp.maximum(length, gates.sum(axis=1, keepdims=True) / math.sqrt(FULL_SPEED_INPUTS))
    return jnp.tile(penalties, len(choices)), gates, costs


def _fit_candidate(
    key: Array,
    recipe: Recipe,
    inputs: Array,
    labels: Array,
    folds: Array | None,
    starts: Any,
    every_epoch: bool,
    penalty: Array,
    gates: Array | None,
) -> Fit:
    """Trains all members in step, on shared batches in which each ignores its own fold."""
    balance = contrast(labels, inputs.dtype)
    signs = jnp.sign(balance)[:, None]
    used = None
    if folds is not None:
        share = 1 - folds.shape[1] / len(labels)
        used = jnp.full((len(labels), recipe.members), 1 / share, inputs.dtype)
        used = used.at[folds, jnp.arange(recipe.members)[:, None]].set(0)

    def loss(params: Any, average: Any, batch: Any, weights: Array, key: Array) -> Any:
        inputs, signs, used = batch
        losses = LOSSES[recipe.loss](
            signs * _member_scores(recipe.network, inputs, gates, params).T
        )
        if used is not None:
            losses, average = used * losses, optax.incremental_update(params, average, AVERAGING)
        return jnp.sum(weights[:, None] * losses), average

    def minus_z_score(params: Any, average: Any) -> Array:
        return -_validate(recipe.network, inputs[folds], labels[folds], gates, average)[0]

    def current_model(params: Any, average: Any) -> Any:
        return average if recipe.validate else params

    shrink = optax.add_decayed_weights(-penalty, partial(jax.tree.map, lambda leaf: leaf.ndim > 1))
    rule = recipe.optimiser
    optimiser = optax.chain(rule(recipe.learning_rate) if callable(rule) else rule, shrink)
    return train(
        key,
        loss,
        optax.GradientTransformation(_each(optimiser.init), _each(optimiser.update)),
        starts,
        (inputs, signs, used),
        epochs=recipe.epochs,
        batch_size=recipe.batch_size,
        weights=jnp.abs(balance),
        state=starts if recipe.validate else None,
        validate=minus_z_score if recipe.validate else None,
        observe=current_model if every_epoch else None,
    )


def _validate(
    network: Network, inputs: Array, labels: Array, gates: Array | None, params: Any
) -> tuple[Array, Array]:
    """The z-score of the members' gap on their own folds, and the spread of their scores."""
    scores = _each(partial(_scores, network, gates))(inputs, params)
    scores = (scores - scores.mean(axis=1, keepdims=True)).ravel()
    balance, spread = contrast(labels.ravel(), scores.dtype), scores.std()
    spread = jnp.where(spread == 0, 1, spread)
    return matmul(scores, balance) / (spread * jnp.linalg.norm(balance)), spread


def _scores(network: Network, gates: Array | None, inputs: Array, params: Any) -> Array:
    if gates is not None:
        inputs = inputs.reshape(len(inputs), -1) * gates
    return row_scores(init_and_apply(network)[1], params, inputs)


def _member_scores(network: Network, inputs: Array, gates: Array | None, params: Any) -> Array:
    return _each(partial(_scores, network, gates, inputs))(params)


def _each(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.vmap`, except that a single lane runs unbatched, on XLA's faster plain kernels."""

    def mapped(*arguments: Any) -> Any:
        if len(jax.tree.leaves(arguments)[0]) > 1:
            return jax.vmap(function)(*arguments)
        result = function(*jax.tree.map(lambda leaf: leaf[0], arguments))
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], result)

    return mapped
