"""Many columns move a little, each its own way, or change their mix of levels or gaps."""

from typing import Any, ClassVar

import numpy as np
from jax import Array, lax

from jts.numerics.products import matmul
from jts.resampling.features import Gaps
from jts.resampling.labellings import Labellings
from jts.statistics.default.columns import GAPS, SHIFT, SLOTS
from jts.statistics.default.part import OnColumns


class Means(OnColumns):
    name = "means"
    prior: ClassVar = {
        "base": 2.6,
        "factors": -0.4,
        "wide": 0.2,
        "skewed": 1.3,
        "predictable": -3.4,
        "correlated": -0.8,
        "clustered": 1.5,
        "ordered": -0.2,
    }

    def score(self, model: Any, gaps: dict[str, Gaps], labellings: Labellings) -> Array:
        slot = np.arange(SLOTS)[:, None]
        weights = model.active * (model.is_category | (slot == SHIFT) | (slot == GAPS))
        return matmul(weights.ravel(), lax.collapse(gaps["columns"].z ** 2, 0, 2))
