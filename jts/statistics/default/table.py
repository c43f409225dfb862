"""What the parts know of the pooled rows. Each view is worked out once, when a part asks for it."""

import math
from dataclasses import dataclass
from functools import cached_property

import jax.numpy as jnp
from jax import Array

from jts.numerics.products import matmul
from jts.numerics.ranks import normal_scores
from jts.numerics.tiles import Count
from jts.resampling.features import inverse_root
from jts.resampling.pool import Pool
from jts.statistics.default.columns import SHIFT, Cells, Columns
from jts.statistics.default.geometry import Geometry, embed_narrow, embed_wide
from jts.statistics.default.laws import Laws
from jts.statistics.default.neighbours import Neighbours
from jts.statistics.default.prediction import Prediction, predict

NARROW = 64  # columns. Wider data, such as images, is seen through its ranks and components


@dataclass
class Table:
    """The pooled rows, without labels. Arrays have a row for each of the pool's, padding too."""

    key: Array
    pool: Pool
    row_shape: tuple[int, ...]
    categories: tuple[int, ...]

    @property
    def width(self) -> int:
        return math.prod(self.row_shape)

    @property
    def narrow(self) -> bool:
        return self.width <= NARROW

    @property
    def count(self) -> Count:
        return self.pool.count

    @cached_property
    def _fitted(self) -> tuple[Columns, Cells]:
        return Columns.fit(self.pool, self.categories)

    @property
    def columns(self) -> Columns:
        return self._fitted[0]

    @property
    def cells(self) -> Cells:
        return self._fitted[1]

    @cached_property
    def basis(self) -> Array:
        """(rows, slots, columns). Only a narrow table should keep it."""
        return self.columns(self.cells)

    @cached_property
    def normal(self) -> Array:
        """(rows, columns) normal scores. A category has its commonest level instead."""
        if self.narrow:
            return self.basis[:, SHIFT]
        scores = self._or_level(normal_scores(self.columns.uniform(self.cells)))
        return scores - self.columns.means[SHIFT]

    @cached_property
    def values(self) -> Array:
        """(rows, columns) standardised values, with far tails drawn in; if wide, centred ranks."""
        if not self.narrow:
            return (self.columns.uniform(self.cells) - 0.5) * 12**0.5
        return self.standardised(self._or_level(self.columns.bounded(self.cells)))

    def _or_level(self, numbers: Array) -> Array:
        return jnp.where(self.columns.is_category, self.cells.ranks == 0, numbers)

    @cached_property
    def geometry(self) -> Geometry:
        if self.narrow:
            return embed_narrow(self.values, self.pool)
        return embed_wide(self.key, self.values, self.pool)

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours.of(self.geometry.points, self.count)

    @cached_property
    def prediction(self) -> Prediction:
        return predict(
            self.basis, self.columns.uniform(self.cells), self.cells, self.columns, self.pool
        )

    @cached_property
    def laws(self) -> Laws:
        return Laws.of(self.columns.linear(self.cells), self.pool)

    def mean(self, scores: Array) -> Array:
        """Of (rows, k) scores over the real rows. As a product, it compiles to one kernel."""
        return matmul(self.pool.present / self.count, scores)

    def standardised(self, scores: Array) -> Array:
        """(rows, k) scores of moderate size, at mean 0 and variance 1; or 0, if constant."""
        centred = scores - self.mean(scores)
        variance = self.mean(centred**2)
        return centred * inverse_root(jnp.where(variance > 1e-10, variance, 0))
