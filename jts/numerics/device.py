"""What differs between a CPU and an accelerator: formulations, memory and precision."""

from contextlib import AbstractContextManager
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jts.numerics.frozen import check_choice

CPU_BUDGET = 2**28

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


def cache_sized(batch: int, cpu_most: int) -> int:
    """A CPU is fastest while a batch stays near its cache. An accelerator takes all that fits."""
    return batch if on_accelerator() else min(batch, cpu_most)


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


def default_float() -> np.dtype:
    """float64 with x64 on, else float32."""
    return jax.dtypes.canonicalize_dtype(np.float64)
