"""All columns move one way."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jts.resampling.features import Gaps
from jts.resampling.labellings import Labellings
from jts.statistics.default.part import Learnt, Part
from jts.statistics.default.table import Table


class CommonShift(Part):
    name = "common shift"
    prior: ClassVar = {
        "factors": 0.5,
        "wide": -0.4,
        "discrete": -3.2,
        "skewed": 0.4,
        "heavy": 2.4,
        "predictable": 1.2,
        "clumped": -0.4,
        "clustered": -1.1,
        "lawful": -0.7,
        "ordered": -0.5,
    }

    def learn(self, table: Table) -> Learnt:
        # Ranks are the more robust, but only values show a move too small to pass another row.
        return Learnt(jnp.stack([table.normal + table.values, table.values], axis=1).mean(axis=2))

    def score(self, model: Any, gaps: dict[str, Gaps], labellings: Labellings) -> Array:
        return (gaps[self.name].z ** 2).max(axis=0)
