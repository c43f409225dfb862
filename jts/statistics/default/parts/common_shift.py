"""All columns move one way."""

from typing import Any, ClassVar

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
        return Learnt((table.normal + table.values).mean(axis=1))

    def score(self, model: Any, gaps: dict[str, Gaps], labellings: Labellings) -> Array:
        return gaps[self.name].z ** 2
