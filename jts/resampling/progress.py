"""A progress bar from inside a caller's own `jit`. It is the only host callback in jts."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from tqdm.auto import tqdm


def with_progress(evaluate: Callable[..., Any], total: int) -> Callable[..., Any]:
    """Wraps evaluate(job, shared, indices) so that each finished batch advances a bar."""
    # The compiled program outlives one test, so each run opens and closes a bar of its own.
    bars: list[tqdm] = []

    def advance(count: Array) -> None:
        if not bars:
            bars.append(tqdm(total=total))
        bars[0].update(int(count))
        if bars[0].n >= total:
            bars.pop().close()

    def reporting(job: Any, shared: Any, indices: Array) -> Any:
        values = evaluate(job, shared, indices)
        # A ragged batch repeats an index, so count the distinct ones.
        jax.debug.callback(advance, (indices != jnp.roll(indices, 1)).at[0].set(True).sum())
        return values

    return reporting
