"""Says in plain words how one column differs. It describes; the p-values are the permutations'."""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from jts.numerics.brief import brief, brief_names

FAINT, CLEAR, CLEAR_AMONG_MANY = 2.0, 3.0, 4.5  # z-scores
MANY_VALUES, LONGEST_LABEL, LONGEST_NAME, WHOLE = 20, 24, 40, 1000
FAR = 5  # ranges between the quartiles, from the nearer quartile
SAID = 3
# Control codes, line breaks, changes of direction, and what UTF-8 or XML cannot hold.
UNPRINTABLE = re.compile(r"[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

Names = tuple[str, str]
"""What the user calls x and y."""


class Column(NamedTuple):
    """One column of both samples, in the user's units."""

    name: Any
    x: np.ndarray  # without the gaps; a level is its code
    y: np.ndarray
    gaps: tuple[np.ndarray, np.ndarray]  # a flag for each row of x, and of y
    levels: tuple[Any, ...] | None
    is_category: bool
    time_type: Any
    samples: Names
    weights: tuple[np.ndarray, np.ndarray]  # of all rows: 1 each, or see `as_counts`
    paired: bool  # whether x[i] and y[i] belong together

    @property
    def n_gaps(self) -> int:
        return sum(map(np.count_nonzero, self.gaps))

    @property
    def value_weights(self) -> list[np.ndarray]:
        """The weights of `x` and of `y`."""
        return [own[~gaps] for own, gaps in zip(self.weights, self.gaps, strict=True)]

    def shares(self, places: np.ndarray, length: int) -> "Shares":
        """The shares of `length` places, given the place of each value of x and then of y."""
        return Shares.tally(np.split(places, [len(self.x)]), self.value_weights, length, self)

    def gap_shares(self) -> "Shares":
        return Shares.tally(self.gaps, self.weights, 2, self).of(1)

    def value_shares(self) -> tuple[np.ndarray, "Shares"]:
        """The distinct values, and their shares among the rows that have a value."""
        values, places = np.unique(np.concatenate([self.x, self.y]), return_inverse=True)
        return values, self.shares(places, len(values))

    def shown(self, value: Any, quoted: bool = True) -> str:
        return show_value(readable(value, self.time_type, self.levels), quoted)


def as_counts(weights: Any) -> np.ndarray:
    """Weights scaled to sum to their effective number of rows, so that they read like counts."""
    weights = np.asarray(weights, float)
    return weights * (weights.sum() / (weights**2).sum())


def readable(value: Any, time_type: Any, levels: Any) -> Any:
    """A level or a time as the user gave it."""
    if levels is not None:
        return levels[int(value)]
    if time_type is None:
        return value
    return np.int64(round(value / 1000)).astype(f"{time_type.kind}8[us]")


def label(name: Any, longest: int = LONGEST_NAME) -> str:
    """A user's name on one line. A long one loses its middle, since names often differ at the end.

    >>> print(label("two\\nlines"), label("temperature_of_sensor_12", 15))
    two\\nlines temper...sor_12
    """
    text = UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(name))
    end = (longest - 3) // 2
    return text if len(text) <= longest else f"{text[: longest - 3 - end]}...{text[-end:]}"


def check_names(names: Any) -> Names:
    """Two different names, as text. Years or a groupby's keys will do."""
    if isinstance(names, str | bytes | set) or not isinstance(names, Collection) or len(names) != 2:
        raise TypeError(f'names must be two names, as in ("old", "new"), not {brief(names)}.')
    x, y = map(str, names)
    if x == y or not (x.strip() and y.strip()):
        raise ValueError(f"names must differ and not be blank, unlike {brief_names([x, y])}.")
    return x, y


def labels_of(names: Names) -> Names:
    """The samples' labels, which stay whole if they would otherwise look alike."""
    longest = WHOLE if label(names[0]) == label(names[1]) else LONGEST_NAME
    return label(names[0], longest), label(names[1], longest)


def show_value(value: Any, quoted: bool = True) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        # Far from zero, the leading digits are likely an offset that all values share.
        return f"{value:.6g}" if abs(value) < 1e4 else f"{value:,.13g}"
    if quoted and isinstance(value, str):
        return f"'{label(value)}'"
    return label(value, LONGEST_LABEL)


def describe(column: Column) -> str:
    """The clearest few changes, or that of shape if none is clear."""
    gaps = column.gap_shares()
    changes = [(float(abs(gaps.z)), f"gaps in {gaps}")]
    if all(own.sum() > 0 for own in column.value_weights):
        values, shares = column.value_shares()
        few = column.is_category or len(values) <= 2
        for kind in (_levels,) if few else (_place_and_spread, _piles, _outliers):
            changes += kind(column, values, shares)
    if column.paired and not column.is_category and max(changes)[0] < CLEAR:
        changes += _within_pairs(column)
    changes.sort(reverse=True)
    said = [text for z, text in changes[:SAID] if z >= min(CLEAR, max(changes[0][0], FAINT))]
    vague = "its levels are mixed differently" if column.is_category else "its shape differs"
    return "; ".join(said) or vague


class Shares(NamedTuple):
    """The rows of each sample that have something, and all its rows. Each counts as its weight."""

    in_x: Any
    n: float
    in_y: Any
    m: float
    squares: np.ndarray  # (2, ...) sums of the squared weights in `in_x` and `in_y`
    weighted: bool
    samples: Names

    @classmethod
    def tally(cls, places: Any, weights: Any, length: int, column: Column) -> "Shares":
        (in_x, in_y), squares = (
            [np.bincount(at, own**power, length) for at, own in zip(places, weights, strict=True)]
            for power in (1, 2)
        )
        n, m = (own.sum() for own in weights)
        weighted = any((own != 1).any() for own in weights)
        return cls(in_x, n, in_y, m, np.array(squares), weighted, column.samples)

    @property
    def z(self) -> Any:
        """Positive if the share is higher in y."""
        pooled = np.clip((self.in_x + self.in_y) / (self.n + self.m), 0, 1)
        variance = pooled * (1 - pooled) * (1 / self.n + 1 / self.m)
        if self.weighted:  # one heavy row is no pile
            own = self.squares[0] / self.n**2 + self.squares[1] / self.m**2
            variance = np.maximum(variance, own * (1 - pooled))
        gap = self.in_y / self.m - self.in_x / self.n
        return gap / np.sqrt(np.where(variance > 0, variance, np.inf))

    def of(self, values: Any) -> "Shares":
        squares = self.squares[:, values].reshape(2, -1).sum(axis=1)
        in_x, in_y = self.in_x[values].sum(), self.in_y[values].sum()
        return self._replace(in_x=in_x, in_y=in_y, squares=squares)

    def __str__(self) -> str:
        x, y = self.samples
        return f"{100 * self.in_x / self.n:.3g}% of {x} and {100 * self.in_y / self.m:.3g}% of {y}"


Changes = Iterator[tuple[float, str]]
"""Each with the z-score of how clear it is."""


def _levels(column: Column, values: np.ndarray, shares: Shares) -> Changes:
    sizes = np.abs(shares.z)
    # Of two levels, which move alike, the one that rose is named.
    for k in np.argsort(-sizes - 1e-6 * shares.z)[: min(SAID, len(values) - 1)]:
        yield sizes[k], f"{column.shown(values[k])} is {shares.of(k)}"


def _place_and_spread(column: Column, values: np.ndarray, shares: Shares) -> Changes:
    of_x, of_y = (own / own.sum() for own in column.value_weights)

    def rank_z(x: np.ndarray, y: np.ndarray) -> float:
        in_x, in_y = np.split(ranks := stats.rankdata(np.concatenate([x, y])), [len(x)])
        noise = ranks.std() * np.sqrt(of_x @ of_x + of_y @ of_y)
        return (of_y @ in_y - of_x @ in_x) / noise if noise else 0.0

    x, y = column.x, column.y
    middle_x, middle_y = (
        values[np.argmax(own.cumsum() >= own.sum() / 2)] for own in (shares.in_x, shares.in_y)
    )
    medians = " (median {} against {})".format(*_apart(column, middle_y, middle_x))
    shift, spread = rank_z(x, y), rank_z(np.abs(x - middle_x), np.abs(y - middle_y))
    where, medians = f"in {column.samples[1]}", medians * bool(middle_x != middle_y)
    yield abs(shift), f"{_direction(column, shift)} {where}{medians}"
    yield abs(spread), f"{'wider' if spread > 0 else 'narrower'} {where}"


def _within_pairs(column: Column) -> Changes:
    """A move that is far too small to see in the samples can still be clear between partners."""
    x_gaps, y_gaps = column.gaps
    x, y = column.x[~y_gaps[~x_gaps]], column.y[~x_gaps[~y_gaps]]
    up, down = np.count_nonzero(y > x), np.count_nonzero(y < x)
    if up != down:
        how = f"{_direction(column, float(up - down))} in {column.samples[1]}"
        yield (
            abs(up - down) / (up + down) ** 0.5,
            f"{how} for {max(up, down):,} of {len(x):,} pairs",
        )


def _direction(column: Column, move: float) -> str:
    is_date = column.time_type is not None and column.time_type.kind == "M"
    return (("lower", "higher"), ("earlier", "later"))[is_date][int(move > 0)]


def _apart(column: Column, first: float, second: float) -> list[str]:
    """Two values, rounded as far as keeps three digits of their difference, or whole units."""
    if column.levels is None and 0 < abs(first - second) < np.inf:
        coarsest = 0 if column.time_type is None else -9  # seconds
        decimals = max(coarsest, 2 - int(np.floor(np.log10(abs(first - second)))))
        first, second = (round(float(value), decimals) + 0.0 for value in (first, second))
    return [column.shown(first), column.shown(second)]


def _piles(column: Column, values: np.ndarray, shares: Shares) -> Changes:
    # A pile stands out from its neighbours, whose shares a shift would have moved too.
    z = shares.z
    around = np.pad(z, 1)
    heights = np.abs(z) - np.maximum(around[:-2] * np.sign(z), around[2:] * np.sign(z)).clip(0)
    heights *= shares.in_x + shares.in_y > 1  # a lone row is no pile
    k = heights.argmax()
    text = f"piles up at {column.shown(values[k])}, which is {shares.of(k)}"
    yield heights[k] - CLEAR_AMONG_MANY + CLEAR, text

    (in_x, in_y), n, m = np.count_nonzero(shares.squares, axis=1), len(column.x), len(column.y)
    for name, few, many, size in (
        (column.samples[0], in_x, in_y, n / m),
        (column.samples[1], in_y, in_x, m / n),
    ):
        if many > MANY_VALUES and few < many / 2 * min(1, size):
            text = f"coarser in {name} ({few:,} distinct values against {many:,})"
            yield max(heights[k], CLEAR) + 1, text


def _outliers(column: Column, values: np.ndarray, shares: Shares) -> Changes:
    quartiles = np.array([np.quantile(own, [0.25, 0.75]) for own in (column.x, column.y)])
    low, high = quartiles.min(), quartiles.max()
    far = (values < low - FAR * (high - low)) | (values > high + FAR * (high - low))
    if high > low and far.any():
        own, farthest = shares.of(far), column.shown(values[np.abs(values - low).argmax()])
        x, y = column.samples
        counts = own if own.weighted else f"{own.in_x:,.0f} in {x} and {own.in_y:,.0f} in {y}"
        yield abs(own.z), f"outliers as far as {farthest} ({counts})"
