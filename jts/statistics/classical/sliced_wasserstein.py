"""The 1-Wasserstein distance between projections, averaged over random directions."""

import jax
import jax.numpy as jnp
from jax import Array

from jts.numerics.device import matmul
from jts.numerics.frozen import check_count, static
from jts.numerics.ranks import sort_lines
from jts.numerics.scaling import centre
from jts.resampling.contrast import count_x
from jts.resampling.statistic import Layout, Statistic
from jts.statistics.orthant.lines import Counts, Lines, in_words, line_batch, map_lines

MAX_PROJECTED = 2**28  # rows times directions


class SlicedWasserstein(Statistic):
    """The mean, over `n_directions` uniform unit vectors, of the integral of |F - G| along each.

    It is in the units of the data. After one sort a direction, a labelling costs N a direction.

    Rabin et al., "Wasserstein Barycenter and Its Application to Texture Mixing" (2011).

    >>> import jax, jts
    >>> round(float(jts.SlicedWasserstein()([0, 1], [3, 4], key=jax.random.key(0))), 4)
    3.0
    """

    reads = "centred"
    n_directions: int = static(default=64)

    def __post_init__(self) -> None:
        check_count("n_directions", self.n_directions)

    @property
    def random(self) -> bool:
        return True

    def bind(self, layout: Layout) -> Statistic:
        layout.limit(self, "rows", MAX_PROJECTED // self.n_directions, "fewer n_directions")
        return self

    def max_batch(self, layout: Layout, budget: int) -> int:
        return line_batch(layout, budget)

    def prepare(self, key: Array, pooled: Array) -> Lines:
        columns = centre(pooled)
        directions = jax.random.normal(key, (self.n_directions, columns.shape[1]), columns.dtype)
        lines = matmul(directions / jnp.linalg.norm(directions, axis=1, keepdims=True), columns.T)
        order, _ = sort_lines(lines)
        ascending = jnp.take_along_axis(lines, order, axis=1)
        return Lines(in_words(order), in_words(jnp.diff(ascending, prepend=ascending[:, :1])))

    def evaluate(self, state: Lines, labels: Array) -> Array:
        total, n = len(labels), count_x(labels).astype(state.weights.dtype)

        def integral(counts: Counts, widths: Array) -> Array:
            in_x, in_pool = (
                counts.x_before + counts.x_within,
                counts.pool_before + counts.pool_within,
            )
            areas = jnp.abs(in_x * (total / n) - in_pool) * widths
            return sum(areas.swapaxes(0, 1), jnp.zeros_like(n)).sum(axis=0)  # term by term, to fuse

        return map_lines(integral, state, labels).mean(axis=0) / (total - n)
