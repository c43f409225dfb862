"""ddKS with each centre moved down to the corner of its voxel."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jts.numerics.frozen import check_count, static
from jts.numerics.tiles import tile_rows
from jts.resampling.statistic import Layout, Statistic
from jts.statistics.orthant import exact, grid
from jts.statistics.orthant.ddks import Orthant
from jts.statistics.orthant.gaps import Fraction, Gap, Sizes

MAX_COLUMNS = 10
MAX_VOXELS = 2**24


class Voxels(NamedTuple):
    slabs: Array  # (d, N)
    centres: Array  # flat voxel numbers that cover the occupied voxels
    coarse: Array  # (voxels,) occupied, and not refined
    refined: tuple[exact.State, Array, Array] | None  # exact state, rows, and whether there are any


class VDKS(Orthant):
    """Voxel ddKS: near-linear in N, for up to 10 columns.

    Each axis is cut at pooled quantiles into `bins` slabs of L = ceil(N / bins) ranks, and each
    centre moves down to its voxel's corner. That changes the side of fewer than L rows an axis, so
    the value is within d (L - 1) / min(n, m) of exact ddKS. A labelling costs N + (d + 2^d) bins^d.

    Args:
        combine: as for `DDKS`.
        bins: slabs an axis. By default the grid has about max(4096, N / 4) voxels.
        refine: rows to spend as exact centres. Whole voxels are refined, from the fullest down.

    Hagen et al., arXiv 2106.13706.

    >>> import jts
    >>> float(jts.vdks([0, 1], [2, 3]))
    0.75
    """

    bins: int | None = static(default=None)
    refine: int = static(default=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("refine", self.refine, 0)
        if self.bins is not None:
            check_count("bins", self.bins, 2)

    def bind(self, layout: Layout) -> Statistic:
        layout.limit(self, "columns", MAX_COLUMNS, "RDKS() or DDKS()")
        d = layout.columns
        voxels = max(4096, min(layout.rows // 4, MAX_VOXELS // 2**d))
        bins = min(self.bins or max(2, int(voxels ** (1 / d) + 1e-6)), layout.rows)
        if bins**d > MAX_VOXELS:
            raise ValueError(f"bins={bins} makes {bins**d:,} voxels; the limit is {MAX_VOXELS:,}.")
        return replace(self, bins=bins, refine=min(self.refine, layout.rows))

    def max_batch(self, layout: Layout, budget: int) -> int:
        voxels = (self.bins or 0) ** layout.columns
        fitting = max(31, budget // (8 * layout.rows + 16 * voxels)) if voxels < 2**21 else 1
        return min(fitting, exact.max_batch(layout, budget))

    def prepare(self, key: Array, pooled: Array) -> Voxels:
        assert self.bins is not None
        rows, d = pooled.shape
        slabs = pooled.T // math.ceil(rows / self.bins)
        sizes = grid.voxel_counts(slabs, self.bins, jnp.ones((rows, 1)))[:, 0].astype(jnp.int32)
        coarse, refined = sizes > 0, None
        if self.refine:
            fullest = jnp.argsort(-sizes)[: self.refine]
            coarse = coarse.at[fullest].min(jnp.cumsum(sizes[fullest]) > self.refine)
            chosen = ~coarse[grid.flat_index(slabs, self.bins)]
            centres = jnp.nonzero(chosen, size=self.refine, fill_value=-1)[0].astype(jnp.int32)
            centres = jnp.where(centres < 0, jnp.maximum(centres[0], 0), centres)
            refined = (exact.prepare(pooled), centres, chosen.any())
        voxels = jnp.arange(self.bins**d)
        if len(voxels) > rows:
            voxels = grid.flat_index(slabs, self.bins)
        return Voxels(slabs, voxels.astype(jnp.int32), coarse, refined)

    def evaluate(self, state: Voxels, labels: Array) -> Fraction:
        side: Any = self.bins
        d, batch, sizes = len(state.slabs), labels.shape[1], Sizes.of(labels)
        voxels = grid.voxel_counts(state.slabs, side, grid.with_pool(labels))
        table = grid.dominance_table(voxels, side, d)

        def gaps_at(tile: Array) -> tuple[Gap, Array, Array]:
            corners = jnp.stack(jnp.unravel_index(tile, (side,) * d)).astype(jnp.int32)
            gap = grid.largest_gap(grid.corner_counts(table, corners, side), sizes)
            held = grid.take_rows(voxels, tile) * state.coarse[tile, None]
            return gap, held[:, :batch] > 0, held[:, :batch] < held[:, -1:]

        size = tile_rows(2**d * voxels.shape[1], len(state.centres))
        over_x, over_y = grid.largest_by_side(gaps_at, state.centres, size, sizes)
        if state.refined is not None:
            counter, centres, any_refined = state.refined
            exact_x, exact_y = exact.largest_gaps(counter, labels, centres)
            over_x = over_x.maximum(exact_x.only(any_refined))
            over_y = over_y.maximum(exact_y.only(any_refined))
        return self.combined(over_x, over_y, sizes)


vdks = VDKS()
