"""The stock encoders and decoders, and one way to call them or a user's own."""

import inspect
import math
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.nn.initializers import variance_scaling

from jts.statistics.neural.mlp import MLP

# A small output layer starts the posterior near the prior, and the variances near 1.
SMALL_NETWORK = MLP(
    (64, 64), activation=nn.elu, output_init=variance_scaling(0.1, "fan_in", "normal")
)
PAPER_NETWORK = MLP(
    (100,) * 10,
    activation=nn.elu,
    hidden_init=variance_scaling(2.0, "fan_avg", "normal"),  # Glorot, with the gain for ReLU
    output_init=variance_scaling(1 / 3, "fan_in", "uniform"),
    batch_norm=True,
    dropout=0.5,
)


def check_network(name: str, network: Any) -> None:
    if isinstance(network, type) or not (hasattr(network, "init") and hasattr(network, "apply")):
        raise TypeError(
            f"{name} must be a Flax Linen module instance, or have init(key, inputs) and "
            f"apply(params, inputs), not {network!r}."
        )
    try:
        hash(network)
    except TypeError:
        raise TypeError(f"{name} must be hashable: give it tuples in place of lists.") from None


def with_outputs(network: Any, outputs: int) -> Any:
    """An MLP is sized to fit. Any other network must fit as it is."""
    return network.clone(outputs=outputs) if isinstance(network, MLP) else network


def initialise(network: Any, key: Array, inputs: Array) -> tuple[Any, Any]:
    """Fresh parameters, and the variables that are not trained."""
    if not isinstance(network, nn.Module):
        return network.init(key, inputs), {}
    variables = dict(network.init(key, inputs, **_mode(network, training=False)))
    return variables.pop("params"), variables


def run(network: Any, params: Any, state: Any, inputs: Array, key: Array | None) -> tuple[Any, Any]:
    """The outputs and the new state. It runs in training mode if it gets a key."""
    if not isinstance(network, nn.Module):
        return network.apply(params, inputs), state
    variables, mode = {"params": params, **state}, _mode(network, training=key is not None)
    if key is None:
        return network.apply(variables, inputs, **mode), state
    return network.apply(variables, inputs, rngs={"dropout": key}, mutable=list(state), **mode)


def _mode(network: nn.Module, training: bool) -> dict[str, Any]:
    accepted = inspect.signature(network.__call__).parameters
    return {name: training for name in ("training", "train") if name in accepted}


def split_outputs(name: str, outputs: Any, parts: tuple[str, ...], size: int) -> list[Array]:
    """Cuts the last axis into equal parts, and flattens each to (rows, size)."""
    shape: tuple[int, ...] = getattr(outputs, "shape", ())
    if len(shape) < 2 or shape[-1] % len(parts) or math.prod(shape[1:]) != len(parts) * size:
        found = f"shape {shape[1:]}" if shape else f"a {type(outputs).__name__}"
        raise ValueError(
            f"{name} must return one array with {size} {' and then '.join(parts)} on the last "
            f"axis, {len(parts) * size} numbers a row, not {found}."
        )
    return [part.reshape(len(part), size) for part in jnp.split(outputs, len(parts), axis=-1)]
