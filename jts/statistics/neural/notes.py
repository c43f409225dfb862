"""Says why a fitted model gives NaN."""

from typing import Any

import numpy as np

from jts.resampling.result import is_concrete


def nan_note(values: Any, reason: str) -> tuple[str, ...]:
    """The reason, if the values are known and hold a NaN."""
    if not is_concrete(values) or not np.isnan(values).any():
        return ()
    return (f"{reason} Under jit or vmap, NaN or infinity in the input has the same effect.",)
