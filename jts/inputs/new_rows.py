"""Encodes later rows as a fitted model's training rows were."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jts.inputs.alignment import align, check_same_sort
from jts.inputs.encoding import encode
from jts.inputs.floats import clip_to
from jts.inputs.gaps import fill_gaps
from jts.inputs.levels import recode
from jts.inputs.reading import read_sample
from jts.inputs.sample import Piece, Sample
from jts.inputs.storage import coarsest, round_traced, rounded
from jts.numerics.device import default_float
from jts.numerics.frozen import is_traced


def read_new_rows(header: Sample, rows: Any, offset: Any = None, unit: Any = None) -> Array:
    """Rows to score, checked against the training rows' columns, less `offset`, over `unit`.

    They are not pooled: a row's score must not depend on the others, nor on telling them apart.
    """
    header = read_sample("the training rows", header)
    sample = align(read_sample("rows", rows), header)
    if is_traced(sample.blocks):
        for j, kind in enumerate(header.kinds):
            check_same_sort([header, sample], [kind.holds, "numbers"], j)
        pairs = zip(header.kinds, sample.kinds, strict=True)
        values = round_traced(sample, [coarsest([a.storage, b.storage]) for a, b in pairs])
    else:
        by_column = len(sample.blocks) > 1 or sample.gaps is not None or len(set(header.kinds)) > 1
        blocks = [_as_trained(header, sample, p, j) for j, p in enumerate(sample.pieces(by_column))]
        # A long double holds every int64, on the platforms that have one.
        long = any(block.dtype.kind != "f" and block.itemsize == 8 for block in blocks)
        wide = np.longdouble if long and not is_traced(offset, unit) else np.float64
        values = np.hstack(encode(blocks, header.categories), dtype=wide)
    if not is_traced(values, offset, unit):
        offset, unit = (part if part is None else np.asarray(part) for part in (offset, unit))
    with np.errstate(over="ignore"):
        if unit is not None:
            values = values / unit - (0 if offset is None else offset / unit)
            values = values if is_traced(values) else clip_to(values, default_float())
        elif offset is not None:
            values = values - offset
        values = values.astype(default_float()).reshape(len(sample), *header.row_shape)
    return jax.device_put(values)  # jnp.asarray would compile for each number of rows


def _as_trained(header: Sample, sample: Sample, piece: Piece, column: int) -> np.ndarray:
    kind, values = header.kinds[column], piece.present()
    if not len(values):
        values = np.zeros((0, 1), np.int64 if kind.storage is None else np.float64)
    else:
        check_same_sort([header, sample], [kind.holds, piece.kind.holds], column)
        if kind.levels is not None:
            values = recode(piece, kind.levels)
            values = np.where(kind.ordered & (values < 0), len(kind.levels), values)
        elif kind.storage is not None:
            values = rounded(values, kind.storage)
    if piece.gaps is None:
        return values
    if kind.gap_value is None:
        raise ValueError(
            f"rows has gaps in {header.describe_column(column)}, where the training array had "
            "none. Drop or fill them, or train on a frame."
        )
    return fill_gaps(values, piece.gaps, kind.gap_value)
