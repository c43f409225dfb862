"""Several columns change their shape."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jts.resampling.features import Gaps
from jts.resampling.labellings import Labellings
from jts.statistics.default.part import OnColumns
from jts.statistics.default.parts.one_column import shape_evidence


class SeveralColumns(OnColumns):
    name = "column shapes"
    prior: ClassVar = {"base": 0}

    def score(self, model: Any, gaps: dict[str, Gaps], labellings: Labellings) -> Array:
        z = gaps["columns"].z
        share = min(0.5, z.shape[1] ** -0.5)
        return jnp.logaddexp(np.log(1 - share), np.log(share) + shape_evidence(model, z)).sum(
            axis=0
        )
