"""What a trained classifier is used for: scoring new rows, and testing the held-out ones."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jts.inputs.pool import read_new_rows
from jts.inputs.samples import Sample, SampleLike
from jts.numerics.frozen import Frozen, static
from jts.numerics.products import matmul
from jts.resampling.labellings import contrast
from jts.resampling.statistic import Statistic
from jts.statistics.neural.ensemble import Ensemble


class Witness(Frozen):
    """A trained f: positive where x is denser than y. `Classifier.fit` makes it."""

    ensemble: Ensemble
    offset: Any  # of each column, subtracted in float64 as it was from the training rows
    header: Sample = static()

    def __call__(self, rows: SampleLike) -> Array:
        """The (k,) scores of k rows in the samples' own units. Frames are aligned by name."""
        return _score(self.ensemble, read_new_rows(self.header, rows, self.offset))


@jax.jit
def _score(ensemble: Ensemble, rows: Array) -> Array:
    finite = jnp.isfinite(rows).reshape(len(rows), -1).all(axis=1)
    return jnp.where(finite, ensemble(rows), jnp.nan)


class ScoreGap(Statistic):
    """The mean score on x less that on y. Rows are scored once; only the labels are permuted."""

    ensemble: Ensemble

    def prepare(self, key: Array, pooled: Array) -> Array:
        return self.ensemble(pooled)

    def evaluate(self, state: Array, labels: Array) -> Any:
        centred = state - state.mean(axis=-1, keepdims=True)
        return matmul(centred, contrast(labels, state.dtype)).T

    def tolerance(self, state: Array, scores: Array) -> Array:
        # A gap can be far smaller than the scores whose rounding it inherits.
        return 32 * jnp.finfo(state.dtype).eps * jnp.abs(state).mean(axis=-1)
