"""Words for a wrong argument in an error message, which never print the data."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

LONGEST, MOST_NAMES = 60, 6


def brief(value: Any) -> str:
    """A short repr for scalars, short strings and classes; the type and shape of anything else.

    >>> brief(0.5), brief("ddks"), brief(dict), brief(np.zeros((9, 2))), brief([1, 2, 3])
    ('0.5', "'ddks'", 'the class dict', 'an array of shape (9, 2)', 'a list of length 3')
    """
    if isinstance(value, type):
        return f"the class {value.__name__}"
    shape = getattr(value, "shape", None)
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return str(value)
    if value is None or isinstance(value, numbers.Number | str | bytes):
        text = repr(value)
        if len(text) <= LONGEST:
            return text
    kind = (
        "array" if hasattr(value, "dtype") and hasattr(value, "reshape") else type(value).__name__
    )
    kind = f"{'an' if kind[0] in 'aeiouAEIOU' else 'a'} {kind}"
    if isinstance(shape, tuple):
        return f"{kind} of shape {tuple(shape)}"
    if isinstance(value, list | tuple | dict | set | range | str | bytes):
        return f"{kind} of length {len(value):,}"
    if callable(value) and hasattr(value, "__name__"):
        return f"the function {value.__name__}"
    return kind


def brief_name(name: Any) -> str:
    """The repr of a column's or a level's name, cut short."""
    text = repr(name)
    return text if len(text) <= LONGEST else text[: LONGEST - 3] + "..."


def brief_names(names: Iterable[Any]) -> str:
    """A list of names, cut short.

    >>> brief_names(range(100))
    '[0, 1, 2, 3, 4, 5, and 94 more]'
    """
    names = list(names)
    shown = [brief_name(name) for name in names[:MOST_NAMES]]
    if len(names) > MOST_NAMES:
        shown.append(f"and {len(names) - MOST_NAMES:,} more")
    return f"[{', '.join(shown)}]"
