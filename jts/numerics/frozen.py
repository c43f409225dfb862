"""Immutable pytrees for settings and results."""

import copy
import dataclasses
import inspect
from typing import Any, ClassVar, Literal, Self, dataclass_transform

import jax
import numpy as np


def static(*, default: Any = dataclasses.MISSING, kw_only: bool = False) -> Any:
    """Marks a field as part of the compiled program (a size, a mode) rather than an input to it."""
    return dataclasses.field(default=default, kw_only=kw_only, metadata={"static": True})


def derived(default: Any = None, *, fixed: bool = False, init: Literal[False] = False) -> Any:
    """Marks a field that `bind` fills in, and users do not. A `fixed` one is static."""
    return dataclasses.field(default=default, init=init, repr=False, metadata={"static": fixed})


@dataclass_transform(frozen_default=True, field_specifiers=(static, derived, dataclasses.field))
class Frozen:
    """Each subclass is a frozen dataclass and a pytree, whose leaves are its non-static fields."""

    _has_written_init: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        # A written constructor is inherited, unless there are new fields for it to fill.
        inherited = cls._has_written_init and not inspect.get_annotations(cls)
        cls._has_written_init = "__init__" in vars(cls) or inherited
        dataclasses.dataclass(frozen=True, eq=False, init=not cls._has_written_init)(cls)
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

    def updated(self, **changes: Any) -> Self:
        """A copy with some fields changed. It keeps the class, whatever its constructor takes."""
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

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
