"""What differs between a CPU and an accelerator: where work runs, its memory and its precision."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial, wraps
from typing import Any, Literal, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from psutil import virtual_memory

from jts.numerics.checks import check_choice
from jts.numerics.frozen import is_traced

CPU_BUDGET = 2**28

P = ParamSpec("P")
R = TypeVar("R")

_forced = jax.make_user_context(None)  # part of every jit cache key


def formulation(kind: Literal["cpu", "accelerator"]) -> AbstractContextManager[Any]:
    """Traces the kernels written for this kind of device, wherever the data lives.

    Both kinds run anywhere. Use it to test one on the other, or to export for another platform.

    >>> import jts
    >>> with jts.formulation("accelerator"):
    ...     float(jts.ddks([0, 1], [2, 3]))
    1.0
    """
    check_choice("kind", kind, "cpu", "accelerator")
    return _forced(kind)


def current_device() -> Any:
    """Where a new array would go."""
    chosen = jax.default_device.value
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def beside_the_data(function: Callable[P, R]) -> Callable[P, R]:
    """Runs a public function on the device that holds its arrays, with `usual_promotion`."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        given = [*args, *kwargs.values()]
        given += [item for value in given if isinstance(value, dict) for item in value.values()]
        given += [value[0] for value in given if isinstance(value, list | tuple) and value]
        arrays = [value for value in given if isinstance(value, Array) and not is_traced(value)]
        devices = max(arrays, key=jnp.size).devices() if arrays else set()
        moves = len(devices) == 1 and current_device() not in devices
        with usual_promotion(), jax.default_device(*devices) if moves else nullcontext():
            return function(*args, **kwargs)

    return call


@contextmanager
def usual_promotion() -> Iterator[None]:
    """NumPy's broadcasting and JAX's mixing of types, whatever the caller asks of its own code."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def on_accelerator() -> bool:
    """Whether to prefer few wide operations to many small ones."""
    return (_forced.value or current_device().platform) != "cpu"


def memory_budget() -> int:
    """Bytes that one batch of labellings or trials may take."""
    limit = (current_device().memory_stats() or {}).get("bytes_limit")
    return limit // 8 if limit else CPU_BUDGET


def check_memory(needed: int) -> None:
    """Refuses a call whose temporaries cannot fit, before the system would kill the process."""
    if needed <= CPU_BUDGET:
        return
    free = (current_device().memory_stats() or {}).get("bytes_limit") or virtual_memory().available
    if needed > free:
        raise ValueError(
            f"This call needs {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB are free. "
            "Use fewer rows, columns or permutations, or a smaller batch_size."
        )


def default_float() -> np.dtype:
    """float64 with x64 on, else float32."""
    return jax.dtypes.canonicalize_dtype(np.float64)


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


def scattering(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks work that is mostly scatters. On a CPU, `vmap` runs it five times faster by lanes."""
    if on_accelerator():
        return function

    def call(*args: Any) -> Any:
        # JAX's rule fails on traced values that a function closes over, so all become arguments.
        traced, shapes = jax.make_jaxpr(lambda: function(*args), return_shape=True)()
        by_lanes = jax.custom_batching.sequential_vmap(partial(jax.core.eval_jaxpr, traced.jaxpr))
        return jax.tree.unflatten(jax.tree.structure(shapes), by_lanes(traced.consts))

    return call
