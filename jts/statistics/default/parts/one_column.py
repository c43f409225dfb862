"""A single column changes: in one slot of its basis, or in all of them."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jts.resampling.features import Gaps
from jts.resampling.labellings import Labellings
from jts.statistics.default.columns import SLOTS, Columns
from jts.statistics.default.evidence import DECISIVE, either, one_change
from jts.statistics.default.part import OnColumns

# Of a number's changes in one slot, half are shifts, and half of the rest are in spread.
NUMBER_SLOTS = np.array([24, 12, 2, 1, 1, 2, 3, 3])[:, None] / 48


class OneColumn(OnColumns):
    name = "one column"
    prior: ClassVar = {"base": 0}

    def score(self, model: Any, gaps: dict[str, Gaps], labellings: Labellings) -> Array:
        return either(column_evidence(model, gaps["columns"].z))


def column_evidence(columns: Columns, z: Array) -> Array:
    """The (columns, batch) log Bayes factors, from the (slots, columns, batch) z-scores."""
    z = z * jnp.sqrt(columns.active)[..., None]
    odds = jnp.where(columns.is_category, 1 / SLOTS, NUMBER_SLOTS) * SLOTS
    in_one = one_change(z) + jnp.log(odds)[..., None]
    in_all = shape_evidence(columns, z)
    return either(in_one.reshape(SLOTS, -1), in_all.ravel()[None]).reshape(z.shape[1:])


def shape_evidence(columns: Columns, z: Array) -> Array:
    """The same for a change of any kind, which moves each slot as much as it is likely to."""
    variances = jnp.where(columns.is_category, 1 / SLOTS, NUMBER_SLOTS) ** 0.5 * DECISIVE / 2
    return one_change(z, (variances * columns.active)[..., None]).sum(axis=0)
