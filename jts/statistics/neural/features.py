"""Maps from rows to a network's inputs. They are fitted without labels, and apply to new rows."""

import math

import jax.numpy as jnp
from jax import Array

from jts.numerics.frozen import Frozen
from jts.numerics.products import matmul
from jts.numerics.scaling import FITTING_ROWS, bulk, leading_subspace, thin

BOUND = 8.0  # in standard deviations of a column's bulk
LEAST_SPREAD = 0.25  # that of a fair coin: rarer values are not blown up
LEAST_SUMMARY_SPREAD = 1e-3  # below this a summary is rounding noise
COMPONENTS, POWER_STEPS = 2, 24


class Standardiser(Frozen):
    """Subtracts a mean and divides by a spread."""

    mean: Array
    spread: Array

    @classmethod
    def fit(cls, values: Array, least_spread: float) -> "Standardiser":
        return cls(values.mean(axis=0), jnp.maximum(values.std(axis=0), least_spread))

    def __call__(self, values: Array) -> Array:
        return (values - self.mean) / self.spread


class ColumnScaler(Frozen):
    """Removes each column's offset and unit, and bounds its tails. Constant columns become 0."""

    middle: Array
    unit: Array
    standardiser: Standardiser

    @classmethod
    def fit(cls, rows: Array) -> "ColumnScaler":
        middle, unit = bulk(rows)
        rows = thin(rows, FITTING_ROWS)
        return cls(middle, unit, Standardiser.fit(_bounded(rows, middle, unit), LEAST_SPREAD))

    def __call__(self, rows: Array) -> Array:
        return self.standardiser(_bounded(rows, self.middle, self.unit))


class Summaries(Frozen):
    """Appends each row's leading principal components and its length to its columns.

    A difference that is spread over all columns, such as a common factor or heavier tails, then
    lies in a few inputs.
    """

    directions: Array
    standardiser: Standardiser

    @classmethod
    def fit(cls, key: Array, rows: Array) -> "Summaries":
        columns = thin(rows, FITTING_ROWS).reshape(-1, math.prod(rows.shape[1:]))
        count = min(COMPONENTS, columns.shape[1] // 2)
        directions = leading_subspace(key, columns, count, POWER_STEPS)
        summaries = _summarise(columns, directions)
        return cls(directions, Standardiser.fit(summaries, LEAST_SUMMARY_SPREAD))

    def __call__(self, rows: Array) -> Array:
        columns = rows.reshape(len(rows), -1)
        return jnp.hstack([columns, self.standardiser(_summarise(columns, self.directions))])


def _bounded(rows: Array, middle: Array, unit: Array) -> Array:
    return BOUND * jnp.tanh((rows - middle) / unit / BOUND)


def _summarise(columns: Array, directions: Array) -> Array:
    length = jnp.sqrt(jnp.mean(columns**2, axis=1, keepdims=True))
    return jnp.hstack([matmul(columns, directions), length])
