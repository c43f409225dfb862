"""The names of columns and levels. They keep their types, since new rows are matched by them."""

import datetime
import uuid
from collections.abc import Callable
from decimal import Decimal
from importlib import import_module
from typing import Any

import numpy as np

from jts.numerics.brief import brief

MICROSECOND = datetime.timedelta(microseconds=1)


def write_name(name: Any, where: str) -> Any:
    """Text, whole numbers, bools and None as they are, and anything else as [type, value]."""
    written = _written(name, where)
    # As in a frame that is read later, a name must be found again by its hash and its value.
    if name not in {read_name(written)}:
        raise _unfit(name, where)
    return written


def read_name(written: Any) -> Any:
    if written is None or isinstance(written, str | int):
        return written
    kind, value = written
    return _READERS[kind](value)


def _written(name: Any, where: str) -> Any:
    name = name.item() if isinstance(name, np.generic) else name
    match name:
        case None | str() | int():
            return name
        case float():
            return ["float", repr(name)]
        case bytes():
            return ["bytes", name.hex()]
        case tuple():
            return ["tuple", [_written(part, where) for part in name]]
        case datetime.datetime():
            return ["datetime", name.isoformat()]
        case datetime.date():
            return ["date", name.isoformat()]
        case datetime.time():
            return ["time", name.isoformat()]
        case datetime.timedelta():
            return ["duration", name // MICROSECOND]
        case Decimal():
            return ["decimal", str(name)]
        case uuid.UUID():
            return ["uuid", str(name)]
    if _is_from_pandas(name, "Interval"):
        return ["interval", [_written(name.left, where), _written(name.right, where), name.closed]]
    if _is_from_pandas(name, "Period"):
        return ["period", [name.ordinal, name.freqstr]]
    raise _unfit(name, where)


def _is_from_pandas(name: Any, kind: str) -> bool:
    return type(name).__name__ == kind and type(name).__module__.startswith("pandas")


def _unfit(name: Any, where: str) -> TypeError:
    return TypeError(
        f"{where} is {brief(name)}, which a file cannot hold. Convert it to text, and fit again."
    )


def _interval(value: Any) -> Any:
    pandas, (*ends, closed) = import_module("pandas"), value
    return pandas.Interval(*pandas.Index([read_name(end) for end in ends]), closed)


_READERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "bytes": bytes.fromhex,
    "tuple": lambda parts: tuple(map(read_name, parts)),
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "duration": lambda count: count * MICROSECOND,
    "decimal": Decimal,
    "uuid": uuid.UUID,
    "interval": _interval,
    "period": lambda value: import_module("pandas").Period(ordinal=value[0], freq=value[1]),
}
