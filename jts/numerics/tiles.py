"""Cuts work over rows into tiles that suit the device."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jts.numerics.device import memory_budget, on_accelerator

# Elements in one tile of an inner loop: near the cache on a CPU, enough to fill an accelerator.
CPU_TILE, ACCELERATOR_TILE = 2**18, 2**26
PRODUCT_ROWS = 512  # a product over fewer rows spends its time writing the result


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
