"""What `explain` returns."""

from typing import Any

import numpy as np
from jax import Array

from jts.numerics.frozen import Frozen, static
from jts.resampling.result import is_concrete

SHOWN = 8
LEVEL = 0.05


class Region(Frozen):
    """The box lower <= row <= upper. Its shares flatter it a little, since it was chosen for them.

    Attributes:
        lower, upper: one for each column, infinite where there is no bound; times in nanoseconds.
        x_share, y_share: the share of each sample's rows that lie inside.
    """

    lower: Any
    upper: Any
    x_share: Array
    y_share: Array
    columns: tuple[Any, ...] = static()
    time_types: tuple[Any, ...] | None = static()

    @property
    def bounds(self) -> dict[Any, tuple[Any, Any]]:
        """(lower, upper) for each bounded column, with None for an open end and times as times."""

        def readable(value: float, dtype: Any) -> Any:
            if not np.isfinite(value):
                return None
            if dtype is None:
                return value
            return np.int64(round(value / 1000)).astype(f"{dtype.kind}8[us]")

        types = self.time_types or (None,) * len(self.columns)
        ends = zip(self.columns, self.lower.tolist(), self.upper.tolist(), types, strict=True)
        return {
            name: (readable(low, dtype), readable(high, dtype))
            for name, low, high, dtype in ends
            if np.isfinite([low, high]).any()
        }

    def __repr__(self) -> str:
        if not is_concrete(self.x_share) or np.ndim(self.x_share):
            return f"Region(x_share={self.x_share!r}, y_share={self.y_share!r})"
        terms = []
        for name, (low, high) in self.bounds.items():
            if low is None or high is None:
                relation = f"<= {_number(high)}" if low is None else f">= {_number(low)}"
                terms.append(f"{_name(name)} {relation}")
            else:
                terms.append(f"{_number(low)} <= {_name(name)} <= {_number(high)}")
        if not terms:
            return "no region stands out"
        return f"{' and '.join(terms)} holds {self.x_share:.1%} of x and {self.y_share:.1%} of y"


class Explanation(Frozen):
    """Where two samples differ. Arrays over columns follow `columns`, which is in the given order.

    Attributes:
        columns: the names of a frame's columns, or the numbers of an array's.
        pvalues: for each column, adjusted over all columns.
        ranking: the columns' positions, strongest evidence first.
        effect_sizes: each column's Kolmogorov-Smirnov distance.
        shifts: the mean of y less the mean of x, in pooled standard deviations.
        spread_ratios: the standard deviation of y over that of x.
        pair_indices: (k, 2) positions of up to 100 pairs, strongest first; `pairs` has the names.
        pair_pvalues: for each of those, adjusted over all pairs.
        pair_correlations: (k, 2), the correlation of the pair's normal scores in x and in y.
        region: where the gap between the samples' shares is largest.
        x_scores, y_scores: for each row; positive if it is typical of x, and negative if of y.
    """

    columns: tuple[Any, ...] = static()
    pvalues: Array
    ranking: Array
    effect_sizes: Array
    shifts: Array
    spread_ratios: Array
    pair_indices: Array
    pair_pvalues: Array
    pair_correlations: Array
    region: Region
    x_scores: Array
    y_scores: Array

    @property
    def pairs(self) -> list[tuple[Any, Any]]:
        return [(self.columns[i], self.columns[j]) for i, j in self.pair_indices.tolist()]

    def changed(self, alpha: float = LEVEL) -> list[Any]:
        """The names of the columns with adjusted p <= alpha, strongest first."""
        pvalues = np.asarray(self.pvalues)
        return [self.columns[j] for j in self.ranking.tolist() if pvalues[j] <= alpha]

    def __repr__(self) -> str:
        if not is_concrete(self.pvalues) or self.pvalues.ndim != 1:
            return f"Explanation(pvalues={self.pvalues!r})"
        changed = len(self.changed())
        fields = np.array([self.pvalues, self.effect_sizes, self.shifts, self.spread_ratios]).T
        table = [("column", "adjusted p", "KS", "shift (sd)", "sd ratio")] + [
            (_name(self.columns[j]), *map(format, fields[j], (".2g", ".2f", "+.2f", ".2f")))
            for j in self.ranking[: min(max(changed, 3), SHOWN)].tolist()
        ]
        lines = [f"{changed} of {len(self.columns)} columns differ at {LEVEL}", *_aligned(table)]
        pairs = [
            (" & ".join(map(_name, pair)), f"{p:.2g}", f"{in_x:+.2f}", f"{in_y:+.2f}")
            for pair, p, (in_x, in_y) in zip(
                self.pairs, self.pair_pvalues.tolist(), self.pair_correlations.tolist(), strict=True
            )
            if p <= LEVEL
        ]
        if pairs:
            table = [("pair", "adjusted p", "in x", "in y"), *pairs[: SHOWN // 2]]
            lines += ["Strongest changes in correlation", *_aligned(table)]
        elif self.pairs:
            lines.append(f"No correlation differs at {LEVEL}")
        return "\n".join([*lines, f"Largest gap: {self.region}"])


def _name(column: Any) -> str:
    return f"column {column}" if isinstance(column, int) else str(column)


def _number(value: Any) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    if isinstance(value, np.timedelta64):
        return str(value.item())
    return f"{value:.6g}" if abs(value) < 1e4 else f"{value:.13g}"


def _aligned(table: list[Any]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  " + "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in table
    ]
