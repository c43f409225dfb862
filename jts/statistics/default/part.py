"""What a part of the default test is."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from jax import Array

from jts.numerics.frozen import Frozen
from jts.resampling.features import Gaps
from jts.resampling.labellings import Labellings
from jts.resampling.statistic import Layout
from jts.statistics.default.columns import Cells, Columns
from jts.statistics.default.table import Table


class Learnt(NamedTuple):
    """What a part takes from the pooled rows."""

    rows: Any  # a pytree of (capacity, ...) arrays, which `features` gets tiles of
    model: Any = None
    signs: Mapping[str, Array] = MappingProxyType({})  # label-free hints, for the parts' priors


class Part(Frozen):
    """One kind of difference: label-free features of a row, a score of their gaps, and a prior.

    Attributes:
        name: its key in `result.evidence`.
        prior: its log weight is "base", plus each other amount times a sign that the pool shows.
    """

    name: ClassVar[str]
    prior: ClassVar[dict[str, float]] = {}

    def applies(self, layout: Layout) -> bool:
        return True

    def learn(self, table: Table) -> Learnt:
        raise NotImplementedError

    def features(self, model: Any, rows: Any) -> dict[str, Array]:
        """Named (k, ...) arrays for k rows. Parts that give the same name share the array."""
        return {self.name: rows}

    def score(self, model: Any, gaps: dict[str, Gaps], labellings: Labellings) -> Array:
        """(batch,) scores, which grow with the evidence."""
        raise NotImplementedError


class OnColumns(Part):
    """A part that scores the gaps in the columns' bases. Its model is the `Columns`."""

    def learn(self, table: Table) -> Learnt:
        return Learnt(table.basis if table.narrow else table.cells, table.columns)

    def features(self, model: Columns, rows: Any) -> dict[str, Array]:
        return {"columns": model(rows) if isinstance(rows, Cells) else rows}
