"""The forms in which a statistic can read the pooled rows."""

from typing import Any, Literal, get_args

import jax

from jts.numerics.brief import brief

View = Literal[
    "values", "centred", "unitless", "ranks", "table ranks", "table values", "table gaps"
]
"""
values: floats as given, (N, *row_shape).
centred: those, less an offset for each column.
unitless: those, also over a power of two near each column's typical size.
ranks, table ranks: (N, table columns) int32 counts of smaller values. Gaps are lowest.
table values: (N, table columns) unitless floats, which are 0 at gaps and in categories.
table gaps: (N, table columns) bool.
"""

SHAPED_VIEWS = ("values", "centred", "unitless")


def views_in(reads: Any) -> tuple[View, ...]:
    """The distinct views in a tree of them. A None inside the tree asks for nothing."""
    leaves = [None] if reads is None else jax.tree.leaves(reads)
    for leaf in leaves:
        if not isinstance(leaf, str) or leaf not in get_args(View):
            raise ValueError(
                f"reads must be one of {', '.join(map(repr, get_args(View)))}, or a tuple of "
                f"them, not {brief(leaf)}."
            )
    return tuple(sorted(set(leaves)))  # type: ignore[arg-type]
