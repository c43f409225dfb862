"""The opt-in progress bar. It is the only host callback in jts."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from tqdm.auto import tqdm


def with_progress(function: Callable[[Any, Array], Any], total: int) -> Callable[[Any, Array], Any]:
    """Wraps function(shared, indices) so that each finished batch advances a bar."""
    # The compiled program outlives one test, so each run opens and closes a bar of its own.
    bars: list[tqdm] = []

    def advance(count: Array) -> None:
        if not count:
            return
        if not bars:
            bars.append(tqdm(total=total))
        bars[0].update(int(count))
        if bars[0].n >= total:
            bars.pop().close()

    def reporting(shared: Any, indices: Array) -> Any:
        values = function(shared, indices)
        # Padding repeats an index, so count the distinct ones.
        jax.debug.callback(advance, (indices != jnp.roll(indices, 1)).at[0].set(True).sum())
        return values

    return reporting
