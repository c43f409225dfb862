"""Checks that rows which are paired by position were meant to be."""

from collections import Counter
from typing import Any

from jts.inputs.sample import Sample


def are_reordered(index: Any, other: Any) -> bool:
    """Whether two pandas indexes hold the same labels in different orders."""
    if not (hasattr(index, "equals") and hasattr(other, "equals")) or index.equals(other):
        return False
    return Counter(index) == Counter(other) and list(index) != list(other)


def check_partners(x: Sample, y: Sample) -> None:
    if are_reordered(x.index, y.index):
        raise ValueError(
            f"Paired() pairs rows by position, but the indexes of {x.label} and {y.label} hold the "
            f"same labels in different orders. To pair by index, align them: {y.label}.loc["
            f"{x.label}.index]. To pair by position, call reset_index(drop=True) on both."
        )
