"""A plain call pads its rows to one of a few capacities, so that one program serves many sizes."""

import dataclasses
from typing import Any

import numpy as np
from jax import Array

from jts.numerics.frozen import Frozen, is_traced
from jts.numerics.tiles import Count, present

# 65,024 stays below 2^16, past which counts and gaps need wider integers.
CAPACITIES = (128, 384, 1024, 2048, 4096, 8192, 16384, 32768, 65024, 131072)
# One row against many has so few splits that they are enumerated, by programs of their own.
LONE_CAPACITIES = (128, 1024)
STEPS_PER_DOUBLING = 8  # beyond the last capacity, where running takes longer than compiling


def capacity_for(rows: int, lone: bool = False) -> int:
    """The least capacity that holds these rows. `lone` says that one sample is a single row."""
    for capacity in LONE_CAPACITIES * lone + CAPACITIES:
        if rows <= capacity:
            return capacity
    step = 2 ** (rows.bit_length() - 1) // STEPS_PER_DOUBLING
    return -(-rows // step) * step


def pad_rows(rows: Any, capacity: int) -> Any:
    """Appends zeros. Concrete rows stay on the host, where a new size compiles nothing."""
    if len(rows) == capacity:
        return rows
    xp = rows.__array_namespace__() if is_traced(rows) else np
    return xp.concatenate([rows, xp.zeros((capacity - len(rows), *rows.shape[1:]), rows.dtype)])


class Padded(Frozen):
    """Arrays with one entry for each row of a pool. The real rows come first, then any padding."""

    real: Any = dataclasses.field(default=None, kw_only=True)  # None if there is no padding

    @property
    def capacity(self) -> int:
        """The rows, with the padding."""
        raise NotImplementedError

    @property
    def count(self) -> Count:
        """The real rows. With padding, the program learns it only when it runs."""
        return self.capacity if self.real is None else self.real

    @property
    def present(self) -> Array:
        """Which rows are real."""
        return present(self.capacity, self.count)
