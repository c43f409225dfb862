"""Immutable pytrees for settings and results, and the checks that their fields share."""

import dataclasses
import numbers
from typing import Any, dataclass_transform

import jax
import numpy as np


def static(*, default: Any = dataclasses.MISSING, kw_only: bool = False) -> Any:
    """Marks a field as part of the compiled program (a size, a mode) rather than an input to it."""
    return dataclasses.field(default=default, kw_only=kw_only, metadata={"static": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
class Frozen:
    """Each subclass is a frozen dataclass and a pytree, whose leaves are its non-static fields."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False, init="__init__" not in vars(cls))(cls)
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        fixed = [field.name for field in fields if field.metadata.get("static")]
        leaves = [field.name for field in fields if field.name not in fixed]

        def flatten(self: Frozen) -> tuple[list[Any], tuple[Any, ...]]:
            children = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in leaves]
            return children, tuple(getattr(self, name) for name in fixed)

        def unflatten(settings: tuple[Any, ...], children: Any) -> Frozen:
            # Bypasses the constructor: JAX rebuilds pytrees from tracers and placeholders.
            self = object.__new__(cls)
            vars(self).update(zip(fixed + leaves, (*settings, *children), strict=True))
            return self

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def __eq__(self, other: object) -> bool:
        flattened: Any = map(jax.tree.flatten, (self, other))
        (ours, structure), (theirs, other_structure) = flattened
        return structure == other_structure and all(
            a is b or (not is_traced(a, b) and np.array_equal(a, b))
            for a, b in zip(ours, theirs, strict=True)
        )

    def __hash__(self) -> int:
        return hash(jax.tree.structure(self))  # leaves may be arrays, which have no hash


def is_traced(*trees: Any) -> bool:
    """Whether any leaf is only known inside a caller's `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def check_count(name: str, value: Any, least: int = 1, most: int | None = None) -> None:
    """Requires a plain integer in a range."""
    if is_traced(value):
        raise TypeError(f"{name} sets array shapes, so it cannot be traced: make it static.")
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least:,}, not {value}.")
    if most is not None and int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value}.")


def check_choice(name: str, value: Any, *choices: Any) -> None:
    """Requires one of a few modes."""
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")


def check_between(name: str, value: Any, low: float = 0, high: float = np.inf) -> None:
    """Requires low < value < high, wherever the value is known."""
    if not is_traced(value) and not np.all((np.asarray(value) > low) & (np.asarray(value) < high)):
        raise ValueError(f"{name} must be above {low} and below {high}, not {value!r}.")
