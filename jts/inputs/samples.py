"""Reads what users pass as samples (arrays, lists, tensors, frames) and checks that they match."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import narwhals as nw
import numpy as np

from jts.numerics.frozen import is_traced
from jts.numerics.mesh import replicated

SampleLike = Any
"""An array, a nested list, a CPU tensor, or a pandas or Polars frame or series."""


@dataclass(frozen=True)
class Sample:
    """Checked rows, as (rows, columns) blocks side by side, each in its own precision."""

    blocks: tuple[Any, ...]
    row_shape: tuple[int, ...]
    names: tuple[Any, ...] | None = None
    # The NumPy type of each column that holds times, which the blocks count in nanoseconds.
    time_types: tuple[np.dtype | None, ...] | None = None

    def __len__(self) -> int:
        return len(self.blocks[0])

    def take(self, rows: Any) -> "Sample":
        return replace(self, blocks=tuple(block[rows] for block in self.blocks))

    @property
    def header(self) -> "Sample":
        """No rows: only the shape, names and types, to check later rows against."""
        return replace(self, blocks=())

    def columns(self) -> list[Any]:
        return [block[:, j] for block in self.blocks for j in range(block.shape[1])]

    def describe_column(self, index: int) -> str:
        if self.names is not None:
            return f"column {self.names[index]!r}"
        if len(self.row_shape) > 1:
            return f"column {tuple(map(int, np.unravel_index(index, self.row_shape)))}"
        return f"column {index}"


def read_samples(given: Mapping[str, SampleLike]) -> list[Sample]:
    """Reads samples by argument name. Frames get the column order of the first frame."""
    samples = {name: _read(name, sample) for name, sample in given.items()}
    named = [name for name, sample in samples.items() if sample.names is not None]
    first = (named or list(samples))[0]
    return [_match(name, sample, first, samples[first]) for name, sample in samples.items()]


def _read(name: str, given: SampleLike) -> Sample:
    if isinstance(given, Sample):
        return given
    table = nw.from_native(given, allow_series=True, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame. Collect it first.")
    if isinstance(table, nw.DataFrame | nw.Series):
        sample = _read_table(name, table)
    else:
        sample = _read_array(name, given)
    if not math.prod(sample.row_shape) or not len(sample):
        raise ValueError(f"{name} is empty. Each sample needs at least one row and one column.")
    if not is_traced(sample.blocks):
        _check_finite(name, sample)
    return sample


def _read_array(name: str, given: SampleLike) -> Sample:
    if np.ma.is_masked(given):
        given = given.astype(float).filled(np.nan)
    try:
        array: Any = replicated(jnp.asarray(given)) if is_traced(given) else np.asarray(given)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of one shape: {error}") from None
    if array.ndim == 0:
        raise ValueError(f"{name} must be an array with one row per observation, not {given!r}.")
    block = array.reshape(len(array), math.prod(array.shape[1:]))
    time_types = None
    if block.dtype.kind in "mM":
        time_types, block = (block.dtype,) * block.shape[1], _nanoseconds(block)
    elif block.dtype.kind not in "biu" and not jnp.issubdtype(block.dtype, jnp.floating):
        raise TypeError(
            f"{name} must hold real numbers, not {array.dtype}. Encode text as 0/1 columns, and "
            "split complex numbers into two columns."
        )
    elif block.dtype.kind not in "biu" and block.dtype.itemsize < 4:
        block = block.astype(np.float32)
    return Sample((block,), tuple(array.shape[1:]), time_types=time_types)


def _read_table(name: str, table: nw.DataFrame | nw.Series) -> Sample:
    series = [table] if isinstance(table, nw.Series) else list(table.iter_columns())
    usable = (nw.Boolean, nw.Date, nw.Datetime, nw.Duration)
    text = [s.name for s in series if not (s.dtype.is_numeric() or s.dtype in usable)]
    if text and len(table):
        raise TypeError(
            f"{name} has columns that are not numbers: {text}. Drop them, or encode them as 0/1 "
            "columns on the joined samples (pandas.get_dummies, or to_dummies in Polars)."
        )
    columns = [_read_array(name, _to_numpy(s)) for s in series]
    blocks = tuple(column.blocks[0] for column in columns)
    time_types = tuple((column.time_types or (None,))[0] for column in columns)
    if isinstance(table, nw.Series):
        return Sample(blocks, (), None, time_types)
    return Sample(blocks, (len(blocks),), tuple(table.columns), time_types)


def _to_numpy(series: nw.Series) -> np.ndarray:
    missing = series.is_null().to_numpy().astype(bool)
    if missing.any() or not len(series):
        return np.where(missing, np.nan, 0)  # only the place of the gap is needed, for the error
    if isinstance(series.dtype, nw.Datetime) and series.dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if series.dtype == nw.Date:
        series = series.cast(nw.Datetime("ms"))
    if series.dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        series = series.cast(nw.Float64)
    return series.to_numpy()


def _nanoseconds(times: np.ndarray) -> np.ndarray:
    """One unit for all, so that samples stored at different resolutions compare."""
    kind = times.dtype.kind
    seconds = times.astype(f"{kind}8[s]").astype(np.int64)
    if np.isnat(times).any() or np.abs(seconds).max(initial=0) > 9e9:  # int64 spans 292 years
        return np.where(np.isnat(times), np.nan, seconds * 1e9)
    return times.astype(f"{kind}8[ns]").astype(np.int64)


def _check_finite(name: str, sample: Sample) -> None:
    if all(np.isfinite(block).all() for block in sample.blocks):
        return
    values = np.hstack(sample.blocks)
    bad = ~np.isfinite(values)
    row, column = map(int, np.argwhere(bad)[0])
    found = "a missing value (NaN)" if np.isnan(values[row, column]) else "an infinity"
    raise ValueError(
        f"{name} has {found} in row {row}, {sample.describe_column(column)}; "
        f"{bad.any(axis=1).sum()} of its {len(sample)} rows are not finite. Drop or fill them."
    )


def _match(name: str, sample: Sample, first_name: str, first: Sample) -> Sample:
    if sample.names is not None and first.names is not None and sample.names != first.names:
        missing = [column for column in first.names if column not in sample.names]
        extra = [column for column in sample.names if column not in first.names]
        if missing or extra:
            raise ValueError(
                f"{name} must have the columns of {first_name}. Missing: {missing}. Extra: {extra}."
            )
        order = [sample.names.index(column) for column in first.names]
        time_types = sample.time_types and tuple(sample.time_types[j] for j in order)
        sample = Sample(tuple(sample.blocks[j] for j in order), first.row_shape, None, time_types)
    if (sample.row_shape or (1,)) != (first.row_shape or (1,)):
        raise ValueError(
            f"{first_name} and {name} must have the same columns, but their rows have shapes "
            f"{first.row_shape} and {sample.row_shape}. Put observations on the first axis."
        )
    for j, kinds in enumerate(zip(_time_kinds(first), _time_kinds(sample), strict=True)):
        if kinds[0] != kinds[1]:
            raise TypeError(
                f"{first.describe_column(j)} holds times in only one of {first_name} and {name}. "
                "Give it one type in both."
            )
    return Sample(sample.blocks, first.row_shape, first.names, sample.time_types)


def _time_kinds(sample: Sample) -> list[str | None]:
    types = sample.time_types or (None,) * math.prod(sample.row_shape)
    return [None if dtype is None else dtype.kind for dtype in types]
