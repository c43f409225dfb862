"""Matplotlib figures, which need the `plot` extra.

Each function draws on `ax`, or on a new figure, and returns the axes. `columns` returns a figure.
"""

from jts.plot.differences import columns, explanation, overview, pair
from jts.plot.studies import divergences, heat_map, null_distribution, pairwise, power_curve

__all__ = [
    "columns",
    "divergences",
    "explanation",
    "heat_map",
    "null_distribution",
    "overview",
    "pair",
    "pairwise",
    "power_curve",
]
