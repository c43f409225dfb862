"""Reads the series of pandas, Polars and Arrow, through Narwhals."""

import sys
from typing import Any

import narwhals as nw
import numpy as np

from jts.inputs.cells import as_objects, read_cells, read_levels, with_gaps
from jts.inputs.sample import Piece


def as_frame(where: str, given: Any) -> Any:
    """A Narwhals frame or series, or else what was given."""
    arrow = sys.modules.get("pyarrow")
    if arrow and isinstance(given, arrow.RecordBatch | arrow.RecordBatchReader):
        given = arrow.table(given)
    elif arrow and isinstance(given, arrow.Array):
        given = arrow.chunked_array([given])
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(given, pandas.api.extensions.ExtensionArray | pandas.Index):
        given = pandas.Series(given)
    table = nw.from_native(given, allow_series=True, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        raise TypeError(f"{where} is a lazy frame. Collect it first.")
    return table


def read_series(where: str, series: nw.Series) -> Piece:
    """One column, or several if its cells are vectors. Nulls and NaN are gaps."""
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        return read_levels(series.to_list(), _declared_order(series))
    if dtype == nw.Unknown:  # sparse, complex, periods
        return read_cells(where, np.asarray(series.to_native())[:, None], nan_is_gap=True)
    if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Date, nw.Datetime, nw.Duration)):
        return _read_objects(where, series)
    if dtype.is_float():
        return read_cells(where, series.to_numpy()[:, None], nan_is_gap=True)
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        return _read_objects(where, series)
    # Without its nulls, a column keeps its own type on the way to NumPy.
    missing = series.is_null().to_numpy().astype(bool)
    if missing.any():
        series = series.drop_nulls()
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype == nw.Date:
        series = series.cast(nw.Datetime("ms"))
    return with_gaps(read_cells(where, series.to_numpy()[:, None], nan_is_gap=True), missing)


def _read_objects(where: str, series: nw.Series) -> Piece:
    if series.dtype == nw.Array and len(series) and not series.null_count():
        array = series.to_numpy()
        if array.dtype != object:  # Polars hands these over in one piece, and in their own type
            return read_cells(where, array.reshape(len(array), -1), nan_is_gap=True)
    piece = read_cells(where, as_objects(series.to_list()), nan_is_gap=True)
    # An empty column of objects has no type, though Narwhals calls it text.
    untyped = str(getattr(series.to_native(), "dtype", "")) == "object"
    if series.dtype == nw.String and not untyped and not len(piece.present()):
        return read_levels([None] * len(series))
    return piece


def _declared_order(series: nw.Series) -> list[Any] | None:
    if isinstance(series.dtype, nw.Enum):
        return list(series.dtype.categories)
    if nw.is_ordered_categorical(series):
        return series.to_arrow().dictionary.to_pylist()
    return None
