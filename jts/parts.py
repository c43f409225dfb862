"""The parts of the default test, and what it takes to write one: see `Part`."""

from jts.statistics.default.part import Learnt, Part
from jts.statistics.default.table import Table

__all__ = ["Learnt", "Part", "Table"]
