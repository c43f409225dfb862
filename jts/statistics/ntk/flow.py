"""Gradient flow on the squared loss, with the tangent kernel held at its start.

The loss is (mean_x (f - 1)^2 + mean_y (f + 1)^2) / 2, and f starts at 0. With pooled rows Z, labels
s = +-1, W = diag(1/n on x, 1/m on y) and W^(1/2) K W^(1/2) = V diag(l) V':

    f_t(z) = K(z, Z) W^(1/2) V diag((1 - exp(-l t)) / l) c,    c = V' W^(1/2) s
    T(t)   = mean_x f_t - mean_y f_t = sum_i c_i^2 (1 - exp(-l_i t))
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jts.inputs.pool import pool_samples, read_new_rows
from jts.inputs.samples import Sample, SampleLike, read_samples
from jts.numerics.checks import check_between
from jts.numerics.frozen import Frozen, static
from jts.numerics.products import matmul
from jts.resampling.labellings import contrast
from jts.statistics.ntk.kernels import relu_kernel

MAX_ROWS = 20_000
BISECTIONS = 64


class Dynamics(Frozen):
    """Every moment of training on two samples. `dynamics` makes it.

    Gradient descent at rate r on the full loss reaches time t after t / r steps.

    Attributes:
        eigenvalues: l, (N,), falling. Those lost in rounding are 0, and are never learnt.
        coefficients: c, (N,), the labels in the basis of the eigenmodes.
        modes: W^(1/2) V, (N, N).
    """

    eigenvalues: Array
    coefficients: Array
    modes: Array
    rows: Array
    header: Sample = static()
    kernel: Callable[[Array, Array], Array] = static()

    @property
    def energy(self) -> Array:
        """The labels' energy c^2 on each eigenmode, (N,). It sums to 2."""
        return self.coefficients**2

    def statistic(self, t: ArrayLike) -> Array:
        """T(t) on the training rows, in the shape of t."""
        return jnp.sum(self.energy * self._learnt(t), axis=-1)

    def witness(self, rows: SampleLike, t: ArrayLike) -> Array:
        """f_t on k rows, of shape (*t.shape, k). Frames are aligned by name."""
        cross = self.kernel(read_new_rows(self.header, rows), self.rows)
        gains = self._learnt(t) / jnp.where(self.eigenvalues > 0, self.eigenvalues, 1)
        return matmul(matmul(gains * self.coefficients, self.modes.T), cross.T)

    def detection_time(self, threshold: ArrayLike) -> Array:
        """The t at which T(t) = threshold, in its shape; infinity if T never gets there."""
        check_between("threshold", threshold)
        return _detection_time(self, jnp.asarray(threshold, self.eigenvalues.dtype))

    def _learnt(self, t: ArrayLike) -> Array:
        t = jnp.asarray(t, self.eigenvalues.dtype)[..., None]
        return jnp.where(self.eigenvalues == 0, 0, -jnp.expm1(-self.eigenvalues * t))


def dynamics(
    x: SampleLike, y: SampleLike, kernel: Callable[[Array, Array], Array] = relu_kernel
) -> Dynamics:
    """Solves the training of a witness on x, (n, ...), and y, (m, ...), for all times at once.

    `kernel(a, b)` gets rows in the shape and units given. For a real network, pass
    `functools.partial(empirical_kernel, apply, parameters)`. One eigendecomposition costs N^3 time
    and N^2 memory. The formulas are in `help(jts.ntk.flow)`.

    Khurana, Cheng and Cloninger, arXiv 2407.04806.

    >>> import jts.ntk
    >>> flow = jts.ntk.dynamics([0.0, 1.0], [2.0, 3.0])
    >>> round(float(flow.statistic(flow.detection_time(0.5))), 3)
    0.5
    """
    samples = read_samples({"x": x, "y": y})
    total = sum(map(len, samples))
    if total > MAX_ROWS:
        raise ValueError(
            f"dynamics takes at most {MAX_ROWS:,} rows in all, not {total:,}. Subsample them, or "
            "test with NTK(), which uses landmarks."
        )
    pool = pool_samples(samples, "values")
    rows = jnp.asarray(pool.rows)
    gram = jnp.where(pool.finite, kernel(rows, rows), jnp.nan)
    eigenvalues, coefficients, modes = _decompose(gram, jnp.arange(total) < len(samples[0]))
    return Dynamics(eigenvalues, coefficients, modes, rows, samples[0].header, kernel)


@jax.jit
def _decompose(gram: Array, labels: Array) -> tuple[Array, Array, Array]:
    weights = contrast(labels, gram.dtype)
    roots = jnp.sqrt(jnp.abs(weights))
    values, vectors = jnp.linalg.eigh(roots[:, None] * gram * roots)
    values, modes = values[::-1], roots[:, None] * vectors[:, ::-1]
    noise = 4 * jnp.finfo(values.dtype).eps * values[0]
    return jnp.where(values <= noise, 0, values), matmul(jnp.sign(weights), modes), modes


@jax.jit
def _detection_time(flow: Dynamics, threshold: Array) -> Array:
    """Bisects log t. T rises, and lies between the curves of the fastest and the slowest mode."""
    reach = flow.statistic(jnp.inf)
    slowest = jnp.min(jnp.where(flow.eigenvalues > 0, flow.eigenvalues, jnp.inf))
    decay = jnp.log(-jnp.log1p(-threshold / reach))

    def halve(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bounds[0] + bounds[1]) / 2
        reached = flow.statistic(jnp.exp(middle)) >= threshold
        return jnp.where(reached, bounds[0], middle), jnp.where(reached, middle, bounds[1])

    bounds = (decay - jnp.log(flow.eigenvalues[0]), decay - jnp.log(slowest))
    _, late = lax.fori_loop(0, BISECTIONS, halve, bounds)
    return jnp.where(threshold >= reach, jnp.inf, jnp.exp(late))
