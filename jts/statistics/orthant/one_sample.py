"""ddKS between a sample and a known continuous law."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jts.inputs.pool import Pool, pool_samples
from jts.inputs.samples import SampleLike, read_samples
from jts.numerics.device import cache_sized, memory_budget
from jts.numerics.frozen import check_count
from jts.numerics.keys import check_key
from jts.numerics.memory import working_bytes
from jts.numerics.ranks import column_ranks
from jts.numerics.ties import at_least_first, rounding_error
from jts.numerics.tiles import map_tiles, tile_rows
from jts.resampling.designs import MAX_PERMUTATIONS
from jts.resampling.engine import Schedule, count_extremes, each_index, map_indices
from jts.resampling.function import as_pytree
from jts.resampling.result import TestResult
from jts.resampling.statistic import Layout
from jts.statistics.orthant import exact, grid
from jts.statistics.orthant.ddks import DDKS
from jts.statistics.orthant.occupied import MAX_DENSE

Cdf = Callable[[Array], ArrayLike]


def ddks_one_sample(x: SampleLike, cdf: Cdf) -> Array:
    """The largest gap between x's share of an orthant and its probability under a continuous law.

    Centres are the rows of x, counted with both >= and >. In one dimension this is
    `scipy.stats.kstest`'s statistic. It takes n 2^d calls of the CDF, so d is at most 12.

    Args:
        x: the sample, (n, d) or (n,).
        cdf: a JAX function from a point of shape (d,), which may hold +inf, to its joint CDF.

    >>> import jts
    >>> uniform = lambda point: point.clip(0, 1).prod()
    >>> float(jts.ddks_one_sample([0.25, 0.5], uniform))
    0.5
    """
    pool = _read(x)
    return _distance(pool.rows, _as_cdf(cdf), pool.finite)


def one_sample_test(
    key: Array,
    x: SampleLike,
    cdf: Cdf,
    sampler: Callable[[Array, int], ArrayLike],
    *,
    n_simulations: int = 999,
) -> TestResult:
    """Tests whether x follows a law, by `ddks_one_sample` on samples drawn from it.

    For d > 1 the null distribution depends on the law's copula, so it has to be simulated.
    `sampler(key, n)` draws n rows. The law must not have been fitted to x.

    >>> import jax, jts
    >>> uniform = lambda point: point.clip(0, 1).prod()
    >>> draw = lambda key, n: jax.random.uniform(key, (n, 2))
    >>> x = draw(jax.random.key(1), 100) ** 2
    >>> bool(jts.one_sample_test(jax.random.key(0), x, uniform, draw).at_floor)
    True
    """
    check_count("n_simulations", n_simulations, most=MAX_PERMUTATIONS)
    pool = _read(x)
    sampler = as_pytree(sampler, "sampler", "a function of (key, n)")
    return _test(check_key(key), pool.rows, pool.finite, _as_cdf(cdf), sampler, n_simulations)


def _as_cdf(cdf: Cdf) -> Any:
    return as_pytree(cdf, "cdf", "a function of one point")


def _read(x: SampleLike) -> Pool:
    (sample,) = read_samples({"x": x})
    layout = Layout(len(sample), 0, sample.row_shape)
    if layout.columns > MAX_DENSE:
        raise ValueError(
            f"One-sample ddKS takes at most {MAX_DENSE} columns, not {layout.columns}. "
            "Draw a sample of the law, and compare the two with permutation_test."
        )
    exact.check_size(DDKS(), layout)
    return pool_samples([sample], "values")


@jax.jit
def _distance(x: Array, cdf: Cdf, finite: Any = True) -> Array:
    x = x.reshape(len(x), -1)
    n, d = x.shape
    everything = jnp.ones(n, bool)
    # z > c is the opposite of -z >= -c, so mirroring the rows also mirrors the list of orthants.
    at_least, mirrored = jax.lax.map(lambda rows: _all_sizes(rows, everything), jnp.stack([x, -x]))
    bounded = jnp.array(grid.subsets(d))

    def at_point(point: Array) -> Array:
        value = jnp.asarray(cdf(point))
        if value.size != 1:
            raise ValueError(f"cdf must return one number for a point, not shape {value.shape}.")
        return value.reshape(())

    def largest_gap(centre: Array) -> Array:
        below = jax.vmap(at_point)(jnp.where(bounded, x[centre], jnp.inf))
        expected = grid.to_orthants(below)  # its flags mean "below", as in the mirrored list
        gaps = jnp.stack([at_least[centre, ::-1], mirrored[centre]]) / n - expected
        return jnp.where(jnp.isnan(gaps).any(), jnp.inf, jnp.abs(gaps).max())

    largest = map_tiles(jax.vmap(largest_gap), jnp.arange(n), tile_rows(d * 2**d, n)).max()
    return jnp.where(finite & jnp.isfinite(largest), largest, jnp.nan)


def _all_sizes(rows: Array, everything: Array) -> Array:
    sizes_at = exact.size_counter(exact.prepare(column_ranks(rows)), everything)
    return map_tiles(sizes_at, jnp.arange(len(rows)), exact.centre_tile(*rows.shape))


@partial(jax.jit, static_argnames="n_simulations")
def _test(
    key: Array, x: Array, finite: Array, cdf: Cdf, sampler: Any, n_simulations: int
) -> TestResult:
    def simulate(_: None, index: Array) -> Array:
        drawn = jnp.asarray(sampler(jax.random.fold_in(key, index), len(x)))
        if drawn.size != x.size or len(drawn) != len(x):
            raise ValueError(f"sampler(key, n) must return shape {x.shape}, not {drawn.shape}.")
        rows = jnp.where(index == 0, x, drawn.reshape(x.shape).astype(x.dtype))
        return _distance(rows, cdf, jnp.isfinite(rows).all())

    fitting = memory_budget() // working_bytes(_distance, x, cdf, finite)
    schedule = Schedule(n_simulations + 1, False, cache_sized(fitting, 1), None, False)
    scores = map_indices(each_index(simulate), None, schedule)
    extreme = at_least_first(scores, rounding_error(scores))
    return count_extremes(scores, extreme, finite, "One-sample ddKS")
