"""A law among the columns and their squares breaks, as when one column is miscalibrated."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jts.resampling.features import Gaps
from jts.resampling.labellings import Labellings
from jts.resampling.statistic import Layout
from jts.statistics.default.evidence import either, one_change
from jts.statistics.default.part import Learnt, Part
from jts.statistics.default.table import NARROW, Table


class Relations(Part):
    name = "relations"
    prior: ClassVar = {
        "base": -0.4,
        "heavy": -0.8,
        "correlated": -0.4,
        "clumped": -0.5,
        "lawful": 3.6,
    }

    def applies(self, layout: Layout) -> bool:
        return 1 < layout.columns <= NARROW

    def learn(self, table: Table) -> Learnt:
        laws = table.laws
        return Learnt(laws.residuals, signs={"lawful": -jnp.log(laws.variances[0])})

    def features(self, model: Any, rows: Array) -> dict[str, Array]:
        return {self.name: jnp.stack([rows, jnp.abs(rows)], axis=1) / (1 + jnp.abs(rows[:, None]))}

    def score(self, model: Any, gaps: dict[str, Gaps], labellings: Labellings) -> Array:
        return either(one_change(gaps[self.name].z))
