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
NUMBER_SLOTS = np.array([24, 12, 2, 1, 1, 2, 3, 3], np.float32)[:, None] / 48


class OneColumn(OnColumns):
    name = "one column"
    prior: ClassVar = {
        "base": 1.2,
        "factors": 1.3,
        "discrete": 1.4,
        "predictable": -0.4,
        "correlated": 0.2,
        "lawful": -0.2,
    }

    def score(self, model: Any, gaps: dict[str, Gaps], labellings: Labellings) -> Array:
        return either(column_evidence(model, gaps["columns"].z))


def column_evidence(columns: Columns, z: Array) -> Array:
    """The (columns, batch) log Bayes factors, from the (slots, columns, batch) z-scores."""
    z = z * jnp.sqrt(columns.active)[..., None]
    chances = jnp.where(columns.is_category, 1 / SLOTS, NUMBER_SLOTS)[..., None]
    in_one = one_change(z) + jnp.log(chances * SLOTS)
    # A change of any shape moves each slot, and the likelier ones more.
    in_all = one_change(z, chances**0.5 * DECISIVE / 2 * columns.active[..., None]).sum(axis=0)
    return either(in_one.reshape(SLOTS, -1), in_all.reshape(1, -1)).reshape(z.shape[1:])
