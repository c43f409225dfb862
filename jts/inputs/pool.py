"""Pools samples and hands them to JAX in the form that a statistic reads.

JAX rounds float64 and wraps int64 without a word, so concrete rows are ranked or centred on the
host first, in their own precision.
"""

from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jts.inputs.samples import Sample, SampleLike, read_samples
from jts.numerics.device import default_float
from jts.numerics.frozen import Frozen, is_traced
from jts.numerics.ranks import column_ranks, host_ranks

View = Literal["values", "centred", "ranks"]
"""Floats as given; floats less an offset per column; or (N, d) int32 counts of smaller values."""

MAX_ROWS = 2**24  # float32 counts rows exactly up to here
ROUNDING_ALLOWED = 0.01  # of a column's spread


class Pool(Frozen):
    """The rows of all samples, one after another."""

    rows: Any  # an array for each view that was asked for, in the same tree
    finite: Any  # false if traced rows held NaN or infinity; those entries are zero in `rows`
    offset: Any  # what "centred" subtracted from each flattened column; float64 if concrete


def pool_samples(samples: list[Sample], reads: Any) -> Pool:
    """Pools the samples in one view, or in a tree of them."""
    total = sum(map(len, samples))
    if total > MAX_ROWS:
        raise ValueError(f"The limit is {MAX_ROWS:,} rows in all, not {total:,}. Subsample them.")
    wanted, first = tuple(sorted(set(jax.tree.leaves(reads)))), samples[0]
    if is_traced([sample.blocks for sample in samples]):
        parts = [
            s.blocks[0] if is_traced(s.blocks) else _to_floats(_join(s.blocks), s) for s in samples
        ]
        pool = _pool_traced(parts, wanted)
    else:
        pool = _pool_concrete(samples, wanted)
    shaped = {
        view: rows if view == "ranks" else rows.reshape(total, *first.row_shape)
        for view, rows in pool.rows.items()
    }
    return Pool(jax.tree.map(shaped.get, reads), pool.finite, pool.offset)


def read_new_rows(header: Sample, rows: SampleLike, offset: Any = None) -> Array:
    """Rows to score, checked against the training rows' columns.

    They are not pooled: a row's score must not depend on the others, nor on telling them apart.
    """
    _, sample = read_samples({"the training rows": header, "rows": rows})
    values = (jnp if is_traced(sample.blocks) else np).hstack(sample.blocks)
    values = values if offset is None else values - offset
    return jnp.asarray(values, float).reshape(len(sample), *header.row_shape)


def _float_type(dtype: np.dtype) -> np.dtype:
    return dtype if dtype == np.float32 else default_float()


def _join(blocks: Any) -> np.ndarray:
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def _pool_concrete(samples: list[Sample], wanted: tuple[View, ...]) -> Pool:
    by_column = any(len(sample.blocks) > 1 for sample in samples)
    pieces = [[c[:, None] for c in s.columns()] if by_column else s.blocks for s in samples]
    blocks = [np.concatenate(piece) for piece in zip(*pieces, strict=True)]
    rows, offset = {}, None
    if "ranks" in wanted:
        rows["ranks"] = _join([host_ranks(block) for block in blocks])
    if "values" in wanted:
        rows["values"] = _to_floats(_join(blocks), samples[0])
    if "centred" in wanted:
        centred, offsets = zip(*map(_centre, blocks), strict=True)
        rows["centred"] = _to_floats(_join(centred), samples[0])
        offset = np.concatenate(offsets).astype(np.float64)
    return Pool(rows, np.True_, offset)


def _centre(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Subtracts each column's middle value, which no outlier can drag away from the bulk."""
    if block.itemsize <= 2 or block.dtype == np.float32:
        return block, np.zeros(block.shape[1])  # already exact in float32
    middle = np.partition(block, len(block) // 2, axis=0)[len(block) // 2]
    if block.dtype.kind == "f":
        return block - middle, middle
    distance = (np.maximum(block, middle) - np.minimum(block, middle)).view(f"u{block.itemsize}")
    return np.where(block < middle, -1.0, 1.0) * distance, middle


def _to_floats(columns: np.ndarray, sample: Sample) -> np.ndarray:
    """Casts to JAX's floats, unless that would flatten or overflow a column."""
    with np.errstate(over="ignore", invalid="ignore"):
        floats = columns.astype(_float_type(columns.dtype), copy=False)
        if columns.itemsize <= 2 or floats.dtype == columns.dtype:
            return floats
        limits = np.finfo(floats.dtype)
        low, high = columns.min(axis=0), columns.max(axis=0)
        size, spread = np.maximum(abs(low * 1.0), abs(high * 1.0)), high * 1.0 - low
        lost = (size > limits.max) | ((low < high) & (spread < limits.tiny / limits.eps))
        # Rounding can only matter in columns that sit far from zero for their spread.
        for j in np.flatnonzero((low < high) & (size * limits.eps * 1e4 > spread)):
            column = columns[:, j]
            error = np.abs(floats[:, j].astype(np.longdouble) - column).max()
            lost[j] |= error > ROUNDING_ALLOWED * np.std(column - low[j])
    if lost.any():
        at = int(lost.argmax())
        raise ValueError(
            f"{floats.dtype} cannot resolve {sample.describe_column(at)}, which runs from "
            f"{low[at]} to {high[at]}. Subtract the offset or rescale it first, or enable x64: "
            'jax.config.update("jax_enable_x64", True).'
        )
    return floats


@partial(jax.jit, static_argnames="wanted")
def _pool_traced(parts: list[Array], wanted: tuple[View, ...]) -> Pool:
    columns = jnp.concatenate(parts)
    finite = jnp.isfinite(columns)
    columns = jnp.where(finite, columns, jnp.zeros_like(columns))
    dtype = _float_type(columns.dtype)
    # The point of each column's range that is nearest to zero: subtracting it cannot overflow.
    bounded = columns.astype(jnp.promote_types(columns.dtype, jnp.uint8))
    offset = jax.lax.stop_gradient(jnp.clip(0, bounded.min(axis=0), bounded.max(axis=0)))
    views = {
        "values": lambda: columns.astype(dtype),
        "centred": lambda: (bounded - offset).astype(dtype),
        "ranks": lambda: column_ranks(jax.lax.stop_gradient(columns)),
    }
    return Pool({view: views[view]() for view in wanted}, finite.all(), offset.astype(dtype))
