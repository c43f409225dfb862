"""The classifier test: train a witness f on some rows, and permute its scores on the others."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from jts.inputs.pool import pool_samples
from jts.inputs.samples import SampleLike, read_samples
from jts.numerics.checks import check_between, check_choice, check_count
from jts.numerics.frozen import is_traced, static
from jts.numerics.keys import check_key
from jts.resampling.designs import Design
from jts.resampling.engine import Plan, plan_test
from jts.resampling.statistic import Layout, Statistic, Trained, set_up
from jts.statistics.neural.curves import TrainingCurves, run_curves
from jts.statistics.neural.ensemble import FOLDS, Ensemble, Recipe, fit_ensemble
from jts.statistics.neural.networks import (
    LOSSES,
    PRODUCT_NETWORK,
    Network,
    init_and_apply,
    symmetric_network,
)
from jts.statistics.neural.witness import ScoreGap, Witness

LEAST_ROWS = 4
MAX_COLUMNS = 100_000
RATE, OWN_NETWORK_RATE = 0.05, 0.003
PENALTIES = (0.0, 0.025)
STEPS, FULL_STEPS_COLUMNS = 320, 256
MOST_EPOCHS = 80


class Classifier(Trained):
    """mean f(x) - mean f(y) on held-out rows, for a network f trained on the other rows.

    The loss is (mean_x (f - 1)^2 + mean_y (f + 1)^2) / 2, whose minimiser is (p - q) / (p + q).
    The default scales its inputs and trains 16 small networks. Epoch, weight penalty and inputs
    are chosen by cross-validation within the training rows. The cost is linear in rows and
    columns, and a permutation costs one addition for each held-out row.

    Args:
        network: a Flax Linen module, or a pair `(init(key, rows), apply(params, rows))`, that
            gives one score a row. It gets rows in their own shape.
        loss: "squared", or "logit" for cross-entropy, whose minimiser is log(p / q).
        optimiser: a function of the learning rate, such as `optax.sgd`, or a built optimiser.
        learning_rate: 0.05 by default, or 0.003 for your own network.
        penalties: the shares by which weight matrices may shrink at each step. Validation weighs
            them. (0, 0.025) by default, or just 0 for your own network.
        epochs, batch_size: by default, enough for a few hundred steps of 128 rows or more.
        train_share: the share of each sample to spend on training and validation.
        members: networks to average, up to 4. Each validates on another quarter of the training
            rows, or 4,096 at most. 4 by default, or 1 for your own network.
        validate: if false, one network trains on all training rows and keeps its last epoch.
        standardise: whether to remove each column's offset and unit, and bound its tails.
        screen: whether the built-in network also tries the few inputs whose products differ most.

    Cheng and Cloninger, "Classification Logit Two-Sample Testing by Neural Networks" (2022);
    Khurana, Cheng and Cloninger, arXiv 2407.04806.

    >>> import jax, jts
    >>> x, y = jax.random.normal(jax.random.key(1), (2, 100, 3))
    >>> result = jts.permutation_test(jax.random.key(0), x, 3 * y, jts.Classifier())
    >>> bool(result.pvalue < 0.01)
    True
    """

    network: Network = static(default=None)
    loss: Literal["squared", "logit"] = static(default="squared")
    optimiser: Callable[[Any], Any] | optax.GradientTransformation = static(default=optax.adam)
    learning_rate: ArrayLike | None = None
    penalties: Sequence[float] | ArrayLike | None = None
    epochs: int | None = static(default=None)
    batch_size: int | None = static(default=None)
    train_share: float = static(default=0.6)
    members: int | None = static(default=None)
    validate: bool = static(default=True)
    standardise: bool = static(default=True)
    screen: bool = static(default=True)

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, *LOSSES)
        check_between("train_share", self.train_share, 0, 1)
        for name, most in (("epochs", None), ("batch_size", None), ("members", FOLDS)):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), most=most)
        if self.network is not None:
            init_and_apply(self.network)
        if self.learning_rate is not None:
            check_between("learning_rate", self.learning_rate)
        if self.penalties is not None:
            _check_penalties(self.penalties)
        _check_optimiser(self.optimiser, self.learning_rate)
        n_penalties = sum(map(np.size, jax.tree.leaves(self.penalties)))
        if not self.validate and max(self.members or 1, n_penalties) > 1:
            raise ValueError(
                f"validate=False trains one network, so it cannot have members={self.members} and "
                f"penalties={self.penalties}. Give at most one of each."
            )

    @classmethod
    def paper(cls, width: int = 120, epochs: int = 14) -> "Classifier":
        """The poster's setting: a symmetric ReLU network, and SGD on 6/7 of the unscaled rows."""
        return cls(
            symmetric_network(width),
            optimiser=optax.sgd,
            learning_rate=0.1,
            epochs=epochs,
            batch_size=50,
            train_share=6 / 7,
            validate=False,
            standardise=False,
        )

    def fit(
        self, key: Array, x: SampleLike, y: SampleLike, *, design: Design | None = None
    ) -> Witness:
        """The witness that a test with this key and design uses. Call it to score new rows."""
        samples = read_samples({"x": x, "y": y})
        plan = plan_test(samples, self, n_permutations=1, design=design)
        ensemble = _fit(check_key(key), plan)
        offset = pool_samples(samples, self.reads).offset if self.standardise else None
        return Witness(ensemble, offset, samples[0].header)

    def curves(
        self,
        key: Array,
        x: SampleLike,
        y: SampleLike,
        *,
        n_permutations: int = 999,
        alpha: float = 0.05,
        design: Design | None = None,
    ) -> TrainingCurves:
        """The test and the losses after every epoch of the run that a test with this key makes."""
        check_between("alpha", alpha, 0, 1)
        samples = read_samples({"x": x, "y": y})
        plan = plan_test(samples, self, n_permutations=n_permutations, design=design)
        spent = self.training_rows(plan.layout)
        recipe = self._recipe(sum(spent), plan.layout.columns)
        return run_curves(check_key(key), plan, recipe, spent, alpha)

    @property
    def reads(self) -> str:
        return "centred" if self.standardise else "values"

    def bind(self, layout: Layout) -> Statistic:
        layout.require_rows(self, LEAST_ROWS)
        if self.network is None:
            layout.limit(self, "columns", MAX_COLUMNS, "a network of your own, or Energy()")
        return self

    def training_rows(self, layout: Layout) -> tuple[int, int]:
        n, m = (min(max(round(self.train_share * k), 2), k - 1) for k in (layout.n, layout.m))
        return n, m

    def train(self, key: Array, rows: Array, labels: Array) -> Statistic:
        return ScoreGap(fit_ensemble(key, self._recipe(len(rows), rows[0].size), rows, labels))

    def _recipe(self, rows: int, columns: int) -> Recipe:
        built_in = self.network is None
        many = built_in and self.validate
        rate, penalties = (RATE if built_in else OWN_NETWORK_RATE), (PENALTIES if many else 0.0)
        batch_size = self.batch_size or min(max(128, rows // 256), 1024)
        # Wide rows are fitted in fewer steps, each of which costs more.
        steps = STEPS * min(1, math.sqrt(FULL_STEPS_COLUMNS / columns) if built_in else 1)
        epochs = min(max(math.ceil(steps / math.ceil(rows / batch_size)), 4), MOST_EPOCHS)
        return Recipe(
            learning_rate=rate if self.learning_rate is None else self.learning_rate,
            penalties=penalties if self.penalties is None else self.penalties,
            network=PRODUCT_NETWORK if built_in else self.network,
            optimiser=self.optimiser,
            loss=self.loss,
            epochs=self.epochs or epochs,
            batch_size=batch_size,
            members=self.members or (FOLDS if many else 1),
            validate=self.validate,
            standardise=self.standardise,
            screen=self.screen and many,
        )


def _check_penalties(penalties: Any) -> None:
    if is_traced(penalties):
        return
    values = np.asarray(penalties)
    if not values.size or not np.all((values >= 0) & (values < 1)):
        raise ValueError(f"penalties must be one or more numbers in [0, 1), not {penalties!r}.")


def _check_optimiser(optimiser: Any, learning_rate: Any) -> None:
    built = isinstance(optimiser, optax.GradientTransformation)
    if not built and not callable(optimiser):
        raise TypeError(f"optimiser must be like optax.sgd or optax.sgd(0.1), not {optimiser!r}.")
    if built and learning_rate is not None:
        raise ValueError(
            f"learning_rate={learning_rate} cannot change an optimiser that is already built. "
            "Leave it out, or pass a function of the rate, such as optimiser=optax.sgd."
        )


@jax.jit
def _fit(key: Array, plan: Plan) -> Ensemble:
    tested, _, _ = set_up(key, plan.rows, plan.grouping, plan.statistic, plan.layout)
    assert isinstance(tested, ScoreGap)
    weights = jnp.where(plan.finite, tested.ensemble.weights, jnp.nan)
    return replace(tested.ensemble, weights=weights)
