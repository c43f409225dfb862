"""Cells that do not fit their rows: a column from other rows, or a generator that misses a rule."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jts.resampling.features import Gaps
from jts.resampling.labellings import Labellings
from jts.resampling.statistic import Layout
from jts.statistics.default.evidence import either, one_change, upper_tails
from jts.statistics.default.part import Learnt, Part
from jts.statistics.default.table import NARROW, Table


class Surprise(Part):
    name = "surprise"
    prior: ClassVar = {
        "base": -0.7,
        "discrete": 2.6,
        "skewed": 0.7,
        "predictable": 0.7,
        "correlated": 1.4,
        "ordered": -0.3,
    }

    def applies(self, layout: Layout) -> bool:
        return 1 < layout.columns <= NARROW

    def learn(self, table: Table) -> Learnt:
        cells = table.prediction.surprise
        scores = table.standardised(jnp.column_stack([cells.sum(axis=1), cells.max(axis=1), cells]))
        return Learnt(scores, signs={"predictable": table.prediction.explained})

    def features(self, model: Any, rows: Array) -> dict[str, Array]:
        return {self.name: upper_tails(rows)}

    def score(self, model: Any, gaps: dict[str, Gaps], labellings: Labellings) -> Array:
        of_rows, of_columns = jnp.split(one_change(gaps[self.name].z), [2], axis=1)
        return either(of_rows, of_columns)
