"""The one rule for batch sizes. It reads the shapes in a trace, so it holds for any function."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.extend

from jts.numerics.device import memory_budget, on_accelerator

CPU_CACHE_BYTES = 2**26
LIVE_ARRAYS = 3  # as large as the largest one
# XLA fuses elementwise steps away. What these primitives take and give has to be stored.
STORING = (
    "dot",
    "conv_",
    "gather",
    "scatter",
    "reduce",
    "arg",
    "cum",
    "sort",
    "top_k",
    "scan",
    "while",
)


class Batching(NamedTuple):
    """How many items a CPU takes at once. Between these bounds, as many as stay near its cache."""

    least: int
    most: int


LABELLINGS = Batching(31, 255)  # they lie side by side in vector registers
SHARING_TILES = Batching(4096, 4096)  # each batch builds the label-free tiles again
SEPARATE = Batching(1, 4)  # trials or models, which gain little from each other


def batch_size(bytes_each: int, batching: Batching) -> int:
    """How many items to work on at once. An accelerator takes all that fit."""
    fitting = max(1, memory_budget() // max(1, bytes_each))
    if on_accelerator():
        return fitting
    cached = CPU_CACHE_BYTES // max(1, bytes_each)
    return min(fitting, batching.most, max(batching.least, cached))


def working_bytes(function: Callable[..., Any], *arguments: Any) -> int:
    """About what a call holds at once: a few arrays as large as the largest that it stores."""
    return LIVE_ARRAYS * max(_stored_bytes(jax.make_jaxpr(function)(*arguments).jaxpr), default=1)


def _stored_bytes(jaxpr: Any) -> Iterator[int]:
    for step in jaxpr.eqns:
        if step.primitive.name.startswith(STORING):
            for array in (variable.aval for variable in (*step.invars, *step.outvars)):
                yield math.prod(array.shape) * array.dtype.itemsize
        for inner in jax.extend.core.jaxprs_in_params(step.params):
            yield from _stored_bytes(inner)


def count_numbers(tree: Any) -> int:
    return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(tree))
