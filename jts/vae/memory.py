"""Estimates the memory of training from shapes alone, so that it holds for any network."""

import math
from collections.abc import Callable
from typing import Any

import jax

from jts.core.pool import default_float


def count_numbers(tree: Any) -> int:
    return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(tree))


def backward_numbers(function: Callable[..., Any], params: Any, *others: Any) -> int:
    """How many numbers the gradient in `params` keeps from the forward pass."""

    def kept(params: Any, *others: Any) -> Any:
        return jax.vjp(lambda params: function(params, *others), params)[1]

    return count_numbers(jax.eval_shape(kept, params, *others))


def in_bytes(numbers: int) -> int:
    return numbers * default_float().itemsize
