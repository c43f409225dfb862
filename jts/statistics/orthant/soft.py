"""ddKS as a differentiable loss."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jts.inputs.pool import pool_samples
from jts.inputs.samples import SampleLike, read_samples
from jts.numerics.device import matmul
from jts.numerics.frozen import check_between
from jts.numerics.scaling import standardise
from jts.numerics.tiles import map_tiles, tile_rows
from jts.resampling.contrast import contrast

MAX_COLUMNS, MAX_ROWS = 10, 100_000
MAXIMUM_TEMPERATURE = 0.1  # of the soft maximum over gaps, relative to that of the comparisons


def soft_ddks(x: SampleLike, y: SampleLike, temperature: ArrayLike = 0.2) -> Array:
    """A smooth ddKS for gradient descent. It tends to `ddks(x, y)` as the temperature falls.

    Each comparison with a centre becomes a sigmoid, `temperature` pooled standard deviations wide.
    Each maximum over gaps g becomes t log mean cosh(g / t), with t a tenth of the temperature, so
    equal samples give 0. It costs N^2 2^d, for d up to 10; memory is linear in N, also in `grad`.

    >>> import jax, jts
    >>> x = jax.random.normal(jax.random.key(0), (50, 2))
    >>> bool(jax.grad(lambda shift: jts.soft_ddks(x, x + shift))(1.0) > 0)
    True
    """
    check_between("temperature", temperature)
    samples = read_samples({"x": x, "y": y})
    pool = pool_samples(samples, "centred")
    rows = pool.rows.reshape(len(pool.rows), -1)
    if len(rows) > MAX_ROWS or rows.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"soft_ddks takes at most {MAX_ROWS:,} rows in all and {MAX_COLUMNS} columns, not "
            f"shape {rows.shape}. Use minibatches, or Energy(), which also has gradients."
        )
    return _soft_ddks(rows, len(samples[0]), temperature, pool.finite)


@jax.jit
def _soft_ddks(rows: Array, n: Array, temperature: Array, finite: Array) -> Array:
    total, d = rows.shape
    in_x = jnp.arange(total) < n
    weights = contrast(in_x, rows.dtype)
    lines = standardise(rows).T / temperature
    # Ties belong to the upper side. This lean sends them there as the temperature falls.
    lean = jnp.log1p(1 / temperature)
    sharpness = 1 / (MAXIMUM_TEMPERATURE * temperature)

    def memberships(above: Array) -> Array:
        """Each row's share in each orthant of these axes."""
        shares = jnp.ones((1, total), rows.dtype)
        for share in above:
            shares = jnp.concatenate([shares * (1 - share), shares * share])
        return shares

    def log_mean_cosh(centre: Array) -> Array:
        above = jax.nn.sigmoid(lines - centre[:, None] + lean)
        gaps = matmul(memberships(above[: d // 2]) * weights, memberships(above[d // 2 :]).T)
        return jax.nn.logsumexp(sharpness * jnp.stack([gaps, -gaps]), b=1 / 2 ** (d + 1))

    size = tile_rows(total * 2 ** (d - d // 2), total)
    by_centre = map_tiles(jax.checkpoint(jax.vmap(log_mean_cosh)), lines.T, size)
    over_x, over_y = (
        jax.nn.logsumexp(by_centre, where=side) - jnp.log(side.sum()) for side in (in_x, ~in_x)
    )
    return jnp.where(finite, (over_x + over_y) / (2 * sharpness), jnp.nan)
