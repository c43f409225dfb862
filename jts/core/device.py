"""What differs between a CPU and an accelerator: formulations, memory, and cutting up work."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jts.core.frozen import check_choice

CPU_BUDGET = 2**28
# Elements in one tile of an inner loop: near the cache on a CPU, enough to fill an accelerator.
CPU_TILE, ACCELERATOR_TILE = 2**18, 2**26
PRODUCT_ROWS = 512  # a product over fewer rows spends its time writing the result

_forced = jax.make_user_context(None)  # part of every jit cache key


def formulation(kind: Literal["cpu", "accelerator"]) -> AbstractContextManager[Any]:
    """Traces the kernels written for this kind of device, whatever JAX's default backend is.

    Both kinds run anywhere. Use it to test one on the other, or to export for another platform.

    >>> import jts
    >>> with jts.formulation("accelerator"):
    ...     float(jts.ddks([0, 1], [2, 3]))
    0.75
    """
    check_choice("kind", kind, "cpu", "accelerator")
    return _forced(kind)


def on_accelerator() -> bool:
    """Whether to prefer few wide operations to many small ones."""
    return (_forced.value or jax.default_backend()) != "cpu"


def memory_budget() -> int:
    """Bytes that one batch of labellings or trials may take."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return limit // 8 if limit else CPU_BUDGET


def tile_rows(elements_per_row: int, most: int) -> int:
    """How many of `most` rows make one tile of an inner loop."""
    tile = min(ACCELERATOR_TILE, memory_budget() // 64) if on_accelerator() else CPU_TILE
    return even_split(most, max(1, tile // elements_per_row))


def even_split(total: int, largest: int) -> int:
    """The size of the fewest equal batches, each at most `largest`, that cover `total`."""
    return math.ceil(total / math.ceil(total / max(1, largest)))


def in_tiles(rows: Array, size: int, fill: Any = None) -> Array:
    """Reshapes (N, ...) to (tiles, size, ...), padding with `fill` or else with the last row."""
    padding = [(0, -len(rows) % size)] + [(0, 0)] * (rows.ndim - 1)
    if fill is None:
        rows = jnp.concatenate([rows, jnp.repeat(rows[-1:], padding[0][1], axis=0)])
    else:
        rows = jnp.pad(rows, padding, constant_values=fill)
    return rows.reshape(len(rows) // size, size, *rows.shape[1:])


def map_tiles(function: Callable[[Any], Any], rows: Any, size: int) -> Any:
    """Applies `function` to `size` rows of a pytree at a time, and joins the results.

    It pads, because `lax.map(batch_size=)` compiles the body a second time for the remainder.
    """
    count = len(jax.tree.leaves(rows)[0])
    if count <= size:
        return function(rows)
    results = lax.map(function, jax.tree.map(lambda leaf: in_tiles(leaf, size), rows))
    return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2)[:count], results)


def sum_over_rows(term: Callable[[Any, Array], Any], rows: Any, weights: Array, width: int) -> Any:
    """Sums term(rows, weights) over tiles, in which a row makes about `width` numbers.

    The padding repeats the last row, with weights of zero.
    """
    total = len(weights)
    size = even_split(total, max(PRODUCT_ROWS, tile_rows(width, total)))
    if size == total:
        return term(rows, weights)
    tiles = (jax.tree.map(lambda leaf: in_tiles(leaf, size), rows), in_tiles(weights, size, fill=0))
    shapes = jax.eval_shape(term, *jax.tree.map(lambda leaf: leaf[0], tiles))

    def add(sums: Any, tile: Any) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, sums, term(*tile)), None

    return lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), tiles)[0]


def running_sum(values: Array, reverse: bool = False) -> Array:
    """The cumulative sum down the first axis. On a CPU a loop beats XLA's own several times."""
    if on_accelerator():
        return lax.cumsum(values, reverse=reverse)

    def add(total: Array, row: Array) -> tuple[Array, Array]:
        return total + row, total + row

    return lax.scan(add, jnp.zeros_like(values[0]), values, reverse=reverse)[1]


def argsort(keys: Array) -> Array:
    """The stable order of uint32 keys along the last axis."""
    if on_accelerator():
        return jnp.argsort(keys).astype(jnp.int32)
    # On a CPU, XLA sorts one array of (key, index) words four times faster than two arrays.
    with jax.enable_x64(True):
        index = lax.broadcasted_iota(jnp.uint64, keys.shape, keys.ndim - 1)
        words = keys.astype(jnp.uint64) << np.uint64(32) | index
        return lax.sort(words, is_stable=False).astype(jnp.int32)


def matmul(a: Array, b: Array) -> Array:
    """A product in full precision. Accelerators otherwise round float32 inputs to 8 or 11 bits."""
    return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)
