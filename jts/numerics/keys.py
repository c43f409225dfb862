"""Random keys, and the orders and hashes that are made from them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jts.numerics.device import argsort


def check_key(key: Any) -> Array:
    """Accepts one typed or legacy JAX key."""
    dtype, shape = getattr(key, "dtype", None), getattr(key, "shape", None)
    typed = dtype is not None and jnp.issubdtype(dtype, jax.dtypes.prng_key) and shape == ()
    if not typed and not (dtype == jnp.uint32 and shape in ((2,), (4,))):
        given = repr(key) if shape is None else f"an array of shape {shape}"
        raise TypeError(f"key must be one JAX key, such as jax.random.key(0), not {given}.")
    return key


def split_key(key: Array) -> dict[str, Array]:
    """The independent keys of one test, by purpose."""
    purposes = ("shuffle", "prepare", "labellings", "hold out", "train")
    keys = jax.random.split(key if key.shape == () else jax.random.wrap_key_data(key), 5)
    return dict(zip(purposes, keys, strict=True))


def random_order(key: Array, count: int) -> Array:
    """A uniform permutation. One sort on 32 random bits would leave its ties in order."""
    first, second = argsort(jax.random.bits(key, (2, count), jnp.uint32))
    return first[second]


def scramble(bits: Array) -> Array:
    """A bijection of uint32 in which each input bit flips each output bit half the time."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x7FEB352D)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x846CA68B)
    return bits ^ (bits >> 16)
