"""Checks that rows which are paired by position were meant to be."""

from collections import Counter

from jts.inputs.sample import Sample


def check_partners(x: Sample, y: Sample) -> None:
    """Refuses two pandas objects whose indexes hold the same labels in different orders."""
    if x.index is None or y.index is None or len(x) != len(y) or x.index.equals(y.index):
        return
    if Counter(x.index) == Counter(y.index) and list(x.index) != list(y.index):
        raise ValueError(
            f"Paired() pairs rows by position, but the indexes of {x.label} and {y.label} hold the "
            f"same labels in different orders. To pair by index, align them: {y.label}.loc["
            f"{x.label}.index]. To pair by position, call reset_index(drop=True) on both."
        )
