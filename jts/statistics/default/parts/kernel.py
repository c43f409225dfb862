"""Any smooth change in the joint law, through the leading modes of a Gaussian kernel."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jts.numerics.distances import squared_distances
from jts.numerics.products import matmul
from jts.resampling.features import Gaps
from jts.resampling.labellings import Labellings
from jts.statistics.default.evidence import DECISIVE, either
from jts.statistics.default.part import Learnt, Part
from jts.statistics.default.table import Table

LANDMARKS, MODES = 192, 64
LEADING_MODES = np.array([8, 32])  # for a coarse change, and for a fine one


class Kernel(Part):
    name = "kernel"
    prior: ClassVar = {"base": 0}

    def learn(self, table: Table) -> Learnt:
        landmarks = table.neighbours.landmarks[:LANDMARKS]
        among = squared_distances(landmarks, landmarks)
        # In few dimensions near neighbours are much nearer than the rest, and finer detail shows.
        nearby = table.neighbours.typical * jnp.maximum(
            jnp.minimum(table.count, 2048) / 384, 1
        ) ** (2 / min(landmarks.shape[1], 8))
        width = jnp.minimum(jnp.sqrt(among).mean() ** 2 / 3, 2 * nearby) + 1e-9
        kernel = jnp.exp(-among / width)
        margins = kernel.mean(axis=0)
        kernel -= margins + margins[:, None] - margins.mean()
        strengths, modes = jnp.linalg.eigh(kernel, symmetrize_input=False)
        strengths, modes = jnp.abs(strengths[::-1][:MODES]), modes[:, ::-1][:, :MODES]
        # The leading modes count alike and the rest fade, as in a regularised kernel discriminant.
        ridges = strengths[np.minimum(LEADING_MODES, len(strengths) // 2), None]
        gains = strengths / (strengths + ridges + 1e-3 * strengths[0] + 1e-6)
        priors = DECISIVE / 2 * gains * lax.rsqrt((gains**2).sum(axis=1, keepdims=True) + 1e-9)
        modes *= strengths > 1e-4 * strengths[0] + 1e-6
        return Learnt(table.geometry.points, (landmarks, width, modes, priors))

    def features(self, model: Any, rows: Array) -> dict[str, Array]:
        landmarks, width, modes, _ = model
        return {self.name: matmul(jnp.exp(-squared_distances(rows, landmarks) / width), modes)}

    def score(self, model: Any, gaps: dict[str, Gaps], labellings: Labellings) -> Array:
        variances = model[3]
        gains, costs = variances / (1 + variances), jnp.log1p(variances).sum(axis=1, keepdims=True)
        return either((matmul(gains, gaps[self.name].z ** 2) - costs) / 2)
