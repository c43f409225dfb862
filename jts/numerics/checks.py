"""Checks of settings. Each error names the argument, its value and what it must be."""

import numbers
from typing import Any

import numpy as np

from jts.numerics.brief import brief
from jts.numerics.frozen import is_traced


def check_count(name: str, value: Any, least: int = 1, most: int | None = None) -> None:
    """Requires a plain integer in a range."""
    if is_traced(value):
        raise TypeError(f"{name} sets array shapes, so it cannot be traced: make it static.")
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {brief(value)}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least:,}, not {value}.")
    if most is not None and int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value}.")


def check_choice(name: str, value: Any, *choices: Any) -> None:
    """Requires one of a few modes."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {brief(value)}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, numbers.Integral | np.bool_):
        raise TypeError(f"{name} must be True or False, not {brief(value)}.")


def check_between(name: str, value: Any, low: float = 0, high: float = np.inf) -> None:
    """Requires numbers with low < value < high wherever the value is known."""
    if is_traced(value):
        return
    values = np.asarray(value)
    if values.dtype.kind in "OSUc" or not np.all((values > low) & (values < high)):
        raise ValueError(f"{name} must be above {low} and below {high}, not {brief(value)}.")


def check_number(name: str, value: Any, low: float = 0, high: float = np.inf) -> None:
    """`check_between` for a single number."""
    if np.size(value) != 1:
        raise TypeError(f"{name} must be one number, not {brief(value)}.")
    check_between(name, value, low, high)
