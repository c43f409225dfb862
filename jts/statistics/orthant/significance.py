"""A p-value for ddKS without permutations."""

from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array, lax

from jts.inputs.pool import pool_samples
from jts.inputs.samples import SampleLike, read_samples
from jts.numerics.frozen import Frozen, check_choice, static
from jts.numerics.tiles import in_tiles, map_tiles, tile_rows
from jts.resampling.result import is_concrete, show
from jts.resampling.statistic import Layout
from jts.statistics.orthant import exact
from jts.statistics.orthant.ddks import DDKS
from jts.statistics.orthant.gaps import Gap
from jts.statistics.orthant.tails import log_binomial, log_hypergeometric_tail

MAX_BINOMIAL_ROWS = 40_000


class Significance(Frozen):
    """The max form of ddKS and its p-value. `log_pvalue` goes on where `pvalue` underflows."""

    statistic: Array
    pvalue: Array
    log_pvalue: Array
    method: str = static()

    def __repr__(self) -> str:
        if not is_concrete(self.pvalue):
            return f"Significance(pvalue={self.pvalue!r})"
        return (
            f"ddKS {show(self.statistic)}, p-value {show(self.pvalue)} "
            f"(log {show(self.log_pvalue)}; {self.method})"
        )


def ddks_significance(
    x: SampleLike,
    y: SampleLike,
    *,
    method: Literal["hypergeometric", "binomial"] = "hypergeometric",
) -> Significance:
    """The significance of the max form of ddKS, D, at about the cost of two distances.

    "hypergeometric" sums P(gap >= D) under relabelling over every orthant of every centre. By the
    union bound that is always a valid p-value. It is conservative, and reaches far below
    1 / n_permutations.

    "binomial" is the formula of Hagen et al. (arXiv 2106.13706), which treats the cells as
    independent binomials. It is there for comparison with published figures, and is no valid
    p-value: it rejects 11% of true nulls at n = 10, and gives 0 for equal constant samples.

    >>> import numpy as np, jts
    >>> x = np.arange(200)
    >>> round(float(jts.ddks_significance(x, x + 200).log_pvalue))
    -273
    """
    check_choice("method", method, "hypergeometric", "binomial")
    samples = read_samples({"x": x, "y": y})
    layout = Layout.of(*samples)
    exact.check_size(DDKS(), layout)
    if method == "binomial" and layout.rows > MAX_BINOMIAL_ROWS:
        raise ValueError(
            f'method="binomial" takes at most {MAX_BINOMIAL_ROWS:,} rows in all, not '
            f"{layout.rows:,}. Use the default method."
        )
    pool = pool_samples(samples, "ranks")
    return _significance(pool.rows, pool.finite, layout.n, method)


@partial(jax.jit, static_argnames=("n", "method"))
def _significance(ranks: Array, finite: Array, n: int, method: str) -> Significance:
    rows, d = ranks.shape
    state, in_x = exact.prepare(ranks), jnp.arange(rows) < n
    distance = DDKS(combine="max").evaluate(state, in_x[:, None])
    gap = distance.numerator.at(0)
    if method == "binomial":
        log_pvalue = _binomial(_size_histogram(state, ~in_x, d)[: rows - n + 1], n, rows - n, gap)
        pvalue = jnp.exp(log_pvalue)
    else:
        log_pvalue = _union_bound(_size_histogram(state, in_x | True, d), n, rows - n, gap)
        pvalue = jnp.maximum(jnp.exp(log_pvalue), jnp.finfo(log_pvalue.dtype).tiny)
    result = Significance(distance.value[0], pvalue, log_pvalue, method)
    return jax.tree.map(lambda field: jnp.where(finite, field, jnp.nan), result)


def _size_histogram(state: exact.State, picked: Array, d: int) -> Array:
    """How many cells hold 1, 2, ... of the picked rows. Empty cells have no gap, and count 0."""
    rows = len(picked)
    sizes_at = exact.size_counter(state, picked)

    def add(histogram: Array, centres: Array) -> tuple[Array, None]:
        sizes = sizes_at(jnp.maximum(centres, 0)) * (centres >= 0)[:, None]
        return histogram + jnp.bincount(sizes.ravel(), length=rows + 1), None

    centres = in_tiles(jnp.arange(rows, dtype=jnp.int32), exact.centre_tile(rows, d), fill=-1)
    return lax.scan(add, jnp.zeros(rows + 1), centres)[0].at[0].set(0)


def _union_bound(cells: Array, n: int, m: int, gap: Gap) -> Array:
    sizes = jnp.arange(n + m + 1, dtype=jnp.int32)
    tails = [log_hypergeometric_tail(*sides, sizes, gap) for sides in ((n, m), (m, n))]
    bound = jax.nn.logsumexp(jnp.log(cells) + jnp.logaddexp(*tails))
    return jnp.where(gap.to_float() > 0, jnp.minimum(bound, 0), 0)


def _binomial(cells: Array, n: int, m: int, gap: Gap) -> Array:
    """log(1 - product of P(gap <= D)), given the cells that hold each number of rows of y."""
    a = jnp.arange(n + 1)
    too_few = jnp.clip(-((gap.low - a * m) // n), 0, m + 1)  # values of B with A m - B n > gap
    first_too_many = jnp.clip((gap.low + a * m) // n + 1, 0, m + 1)

    def log_exceeds(in_y: Array) -> Array:
        of_b = log_binomial(m, in_y, m)
        below = jnp.append(-jnp.inf, lax.cumlogsumexp(of_b))
        from_on = jnp.append(lax.cumlogsumexp(of_b, reverse=True), -jnp.inf)
        outside = jnp.logaddexp(below[too_few], from_on[first_too_many])
        return jnp.minimum(jax.nn.logsumexp(log_binomial(n, in_y, m) + outside), 0)

    exceeds = map_tiles(jax.vmap(log_exceeds), jnp.arange(m + 1), tile_rows(n + m, m + 1))
    # -log(1 - p), which is p itself wherever exp(p) would lose it.
    hazards = jnp.where(exceeds < -30, exceeds, jnp.log(-jnp.log1p(-jnp.exp(exceeds))))
    hazard = jax.nn.logsumexp(jnp.where(cells > 0, jnp.log(cells) + hazards, -jnp.inf))
    return jnp.where(hazard < -30, hazard, jnp.log(-jnp.expm1(-jnp.exp(hazard))))
