"""Estimates memory from shapes alone, so that it holds for any function or network."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.extend

from jts.numerics.device import default_float


def count_numbers(tree: Any) -> int:
    return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(tree))


def backward_numbers(function: Callable[..., Any], params: Any, *others: Any) -> int:
    """How many numbers the gradient in `params` keeps from the forward pass."""

    def kept(params: Any, *others: Any) -> Any:
        return jax.vjp(lambda params: function(params, *others), params)[1]

    return count_numbers(jax.eval_shape(kept, params, *others))


def working_bytes(function: Callable[..., Any], *arguments: Any) -> int:
    """About what a call holds at once: a few arrays as large as the largest that it builds."""

    def largest(jaxpr: Any) -> int:
        sizes = [getattr(out.aval, "size", 1) for step in jaxpr.eqns for out in step.outvars]
        return max([1, *sizes, *map(largest, jax.extend.core.subjaxprs(jaxpr))])

    return in_bytes(4 * largest(jax.make_jaxpr(function)(*arguments).jaxpr))


def in_bytes(numbers: int) -> int:
    return numbers * default_float().itemsize
