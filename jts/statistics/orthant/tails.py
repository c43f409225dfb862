"""Binomial and hypergeometric probabilities in log space, accurate in float32 at any N.

Differences of log-gammas lose everything at large N. Following Loader, "Fast and Accurate
Computation of Binomial Probabilities" (2000), log k! is split into k log k - k and a small
remainder. The large parts cancel on paper, and leave one deviance for each cell of the table.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.special import gammaln, xlogy

from jts.numerics.device import default_float
from jts.statistics.orthant.gaps import RADIX, Gap

TABULATED = 64  # beyond this, Stirling's series is within 1e-12


def log_binomial(counts: Array, trials: Array, hits: Array, out_of: Array) -> Array:
    """log P of each of `counts`, at the rate hits / out_of. Needs trials * out_of < 2^31."""
    k = jnp.minimum(counts, trials)
    excess = (k * out_of - hits * trials).astype(default_float()) / out_of
    deviance = _deviance(k, excess) + _deviance(trials - k, -excess)
    logs = _remainder(trials) - _remainder(k) - _remainder(trials - k) - deviance
    return jnp.where(counts <= trials, logs, -jnp.inf)


def log_hypergeometric_tail(n: Any, m: Any, sizes: Array, gap: Gap) -> Array:
    """log P(a m - b n >= gap), where a cell of each size holds a of the n rows and b of the m."""
    total, dtype = n + m, default_float()
    # The smallest such a: guessed in floats, then corrected by the exact, wrapped shortfall.
    guess = ((gap.to_float() + sizes.astype(dtype) * n) / total).astype(jnp.int32)
    wrapped = gap.low if gap.high is None else gap.high * RADIX + gap.low
    steps, beyond = jnp.divmod(guess * total - sizes * n - wrapped, total)
    a, excess = guess - steps, (gap.to_float() + beyond) / total
    possible = a <= jnp.minimum(sizes, n)
    a = jnp.where(possible, a, jnp.minimum(sizes, n))

    cells = (a, sizes - a, n - a, m - sizes + a)
    margins = sum(map(_remainder, (n, m, sizes, total - sizes))) - _remainder(total)
    first = margins - sum(
        _remainder(count) + _deviance(count, sign * excess)
        for count, sign in zip(cells, (1, -1, -1, 1), strict=True)
    )
    in_x, in_y, out_x, out_y = (count.astype(dtype) for count in cells)

    def add_term(state: Any) -> Any:
        step, term, summed = state
        term *= (in_y - step) / (in_x + step + 1) * (out_x - step) / (out_y + step + 1)
        return step + 1, term, summed + term

    start = (jnp.zeros((), dtype), possible.astype(dtype), jnp.ones_like(first))
    unfinished = lambda state: (state[1] > jnp.finfo(dtype).eps / 64).any()  # noqa: E731
    summed = lax.while_loop(unfinished, add_term, start)[2]
    return jnp.where(possible, first + jnp.log(summed), -jnp.inf)


def _remainder(k: Any) -> Array:
    """log k! - (k log k - k)."""
    small = np.arange(TABULATED)
    table = jnp.asarray(gammaln(small + 1) - xlogy(small, small) + small)
    large = jnp.maximum(k, TABULATED).astype(default_float())
    series = jnp.log(2 * np.pi * large) / 2 + 1 / (12 * large) - 1 / (360 * large**3)
    return jnp.where(k < TABULATED, table[jnp.clip(k, 0, TABULATED - 1)], series)


def _deviance(count: Array, excess: Array) -> Array:
    """count log(count / mean) - excess, where mean = count - excess."""
    count = count.astype(excess.dtype)
    ratio = excess / jnp.where(excess == 0, 1, 2 * count - excess)
    series = excess * ratio + 2 * count * sum(ratio**k / k for k in range(3, 15, 2))
    direct = jnp.where(count > 0, count * jnp.log(count / jnp.maximum(count - excess, 0)), 0)
    return jnp.where(jnp.abs(ratio) < 0.1, series, direct - excess)
