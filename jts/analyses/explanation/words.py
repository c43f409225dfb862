"""Says in plain words how one column differs. It describes; the p-values are the permutations'."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from jts.numerics.brief import brief_name

CLEAR = 3.0  # a z-score
CLEAR_AMONG_MANY = 4.5
FAR = 5  # ranges between the quartiles, from the nearer quartile
SAID = 3


class Column(NamedTuple):
    """One column of both samples, in the user's units."""

    name: Any
    x: np.ndarray  # without the gaps; a level is its code
    y: np.ndarray
    gaps: tuple[int, int]
    levels: tuple[Any, ...] | None
    is_category: bool
    time_type: Any

    def counts(self) -> tuple[np.ndarray, ...]:
        """The distinct values, and the rows of x and of y that hold each."""
        values, places = np.unique(np.concatenate([self.x, self.y]), return_inverse=True)
        sides = np.split(places, [len(self.x)])
        return values, *(np.bincount(own, minlength=len(values)) for own in sides)

    def readable(self, value: Any) -> Any:
        return readable(value, self.time_type, self.levels)


def readable(value: Any, time_type: Any, levels: Any) -> Any:
    """A level or a time as the user gave it."""
    if levels is not None:
        return levels[int(value)]
    if time_type is None:
        return value
    return np.int64(round(value / 1000)).astype(f"{time_type.kind}8[us]")


def show_value(value: Any, quoted: bool = True) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    if isinstance(value, np.timedelta64):
        return str(value.item())
    if isinstance(value, float | np.floating):
        return (
            f"{value:.4g}"
            if abs(value) < 1e4
            else f"{value:,.13g}"
            if abs(value) > 1e7
            else f"{value:,.0f}"
        )
    value = value.item() if isinstance(value, np.generic) else value
    return brief_name(value) if quoted else str(value)[:24]


def describe(column: Column, names: tuple[str, str] = ("x", "y")) -> str:
    """The clearest few changes, or that of shape if none is clear."""
    changes = [*_gaps(column, names)]
    if len(column.x) and len(column.y):
        changes += _levels(column, names) if column.is_category else _numbers(column, names)
    clear = [text for z, text in sorted(changes, reverse=True) if z >= CLEAR]
    vague = "its levels are mixed differently" if column.is_category else "its shape differs"
    best = max(changes, default=(0, ""))
    return "; ".join(clear[:SAID]) or (best[1] if best[0] > 2 else vague)


def _share_z(in_x: Any, n: int, in_y: Any, m: int) -> Any:
    pooled = (in_x + in_y) / (n + m)
    return np.abs(in_x / n - in_y / m) / np.sqrt(pooled * (1 - pooled) * (1 / n + 1 / m) + 1e-300)


def _shares(in_x: int, n: int, in_y: int, m: int, names: tuple[str, str]) -> str:
    return f"{100 * in_x / n:.3g}% of {names[0]} and {100 * in_y / m:.3g}% of {names[1]}"


def _gaps(column: Column, names: tuple[str, str]) -> Iterator[tuple[float, str]]:
    (in_x, in_y), n, m = column.gaps, len(column.x), len(column.y)
    counts = in_x, n + in_x, in_y, m + in_y
    yield _share_z(*counts), f"gaps in {_shares(*counts, names)}"


def _levels(column: Column, names: tuple[str, str]) -> Iterator[tuple[float, str]]:
    (values, in_x, in_y), n, m = column.counts(), len(column.x), len(column.y)
    z = _share_z(in_x, n, in_y, m)
    for k in np.argsort(-z)[: min(SAID, len(values) - 1)]:
        shares = _shares(in_x[k], n, in_y[k], m, names)
        yield z[k], f"{show_value(column.readable(values[k]))} is {shares}"


def _numbers(column: Column, names: tuple[str, str]) -> Iterator[tuple[float, str]]:
    x, y, n, m = column.x, column.y, len(column.x), len(column.y)
    values, in_x, in_y = column.counts()

    def shown(value: Any) -> str:
        return show_value(column.readable(value))

    def rank_z(of_x: np.ndarray, of_y: np.ndarray) -> float:
        ranks = stats.rankdata(np.concatenate([of_x, of_y]))
        return (ranks[n:].mean() - ranks[:n].mean()) / (
            ranks.std() * np.sqrt(1 / n + 1 / m) + 1e-300
        )

    if len(values) <= 2:
        yield from _levels(column, names)
        return
    quartiles = [np.quantile(own, [0.25, 0.5, 0.75], method="inverted_cdf") for own in (x, y)]
    (_, middle_x, _), (_, middle_y, _) = quartiles
    shift = rank_z(x, y)
    medians = f" (median {shown(middle_y)} against {shown(middle_x)})" * bool(middle_x != middle_y)
    yield abs(shift), f"{'higher' if shift > 0 else 'lower'} in {names[1]}{medians}"
    spread = (
        rank_z(np.abs(x - x.mean()), np.abs(y - y.mean()))
        if len(values) < 10
        else rank_z(np.abs(x - middle_x), np.abs(y - middle_y))
    )
    yield abs(spread), f"{'wider' if spread > 0 else 'narrower'} in {names[1]}"

    # A pile stands out from its neighbours, whose shares a shift would have moved too.
    z = _share_z(in_x, n, in_y, m) * np.sign(in_y / m - in_x / n)
    around = np.pad(z, 1)
    piles = np.abs(z) - np.maximum(0, np.maximum(around[:-2] * np.sign(z), around[2:] * np.sign(z)))
    distinct = np.count_nonzero(in_x), np.count_nonzero(in_y)
    coarse = int(distinct[1] < distinct[0])
    if (
        distinct[coarse] < distinct[1 - coarse] / 2 * min(1, (m / n) if coarse else (n / m))
        and distinct[1 - coarse] > 20
    ):
        counts = f"{distinct[coarse]:,} distinct values against {distinct[1 - coarse]:,}"
        yield max(piles.max(), CLEAR) + 1, f"coarser in {names[coarse]} ({counts})"
    k = piles.argmax()
    shares = _shares(in_x[k], n, in_y[k], m, names)
    yield piles[k] - CLEAR_AMONG_MANY + CLEAR, f"piles up at {shown(values[k])}, which is {shares}"

    low, high = min(own[0] for own in quartiles) * 1.0, max(own[2] for own in quartiles) * 1.0
    far = (values < low - FAR * (high - low)) | (values > high + FAR * (high - low))
    if high > low and far.any():
        counts = in_x[far].sum(), n, in_y[far].sum(), m
        farthest = values[far][np.abs(values[far] - low).argmax()]
        in_each = f"{counts[0]:,} in {names[0]} and {counts[2]:,} in {names[1]}"
        text = f"outliers as far as {shown(farthest)} ({in_each})"
        yield _share_z(*counts), text
