"""Quadratic forms w' K w for a batch of labellings, without ever holding the N x N matrix K.

A kernel here maps (n, d) and (m, d) rows to a stack of matrices, (kernels, n, m). The exact form
takes one product a tile on half the tiles: N^2 / 2 a kernel and labelling. The landmark form works
in the span of L rows (Nystrom's method), for N L.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jts.numerics.device import matmul
from jts.numerics.distances import sum_over_tiles
from jts.numerics.tiles import map_tiles, sum_over_rows, tile_rows
from jts.resampling.contrast import Contrast, count_x, to_signs

Kernel = Callable[[Array, Array], Array]

SMALLEST_EIGENVALUE = 10  # times eps and the largest one; below that lies rounding


class Forms(NamedTuple):
    """Sums over pairs i != j, for each kernel. w is 1/n on x and -1/m on y."""

    pairs: Array  # of w_i K_ij w_j: (kernels, batch)
    margins: Array  # of w_i K_ij: (kernels, batch)
    total: Array  # of K_ij: (kernels, 1)
    squares: Array  # of K_ij^2: (kernels, 1)
    diagonal: Array  # the sum of w_i^2 K_ii: (kernels, batch)

    def biased(self) -> Array:
        """The V-statistic: the squared distance between the samples' mean embeddings."""
        return self.pairs + self.diagonal

    def unbiased(self, labels: Array) -> Array:
        """The U-statistic, which averages within each sample over distinct rows only."""
        n = count_x(labels).astype(self.pairs.dtype)
        m = len(labels) - n
        # The indicators of x and y are affine in w, so the one product gives their sums too.
        within_x = (self.pairs * m**2 + 2 * m * self.margins + self.total) / len(labels) ** 2.0
        within_y = (self.pairs * n**2 - 2 * n * self.margins + self.total) / len(labels) ** 2.0
        return self.pairs + within_x / jnp.maximum(n - 1, 1) + within_y / jnp.maximum(m - 1, 1)


def exact_forms(kernel: Kernel, points: Array, labels: Array) -> Forms:
    signs, contrast = to_signs(labels), Contrast.of(labels, points.dtype)

    def tile(first: Any, second: Any, counted: Array) -> tuple[Array, ...]:
        (a, a_signs), (b, b_signs) = first, second
        on_a, on_b = contrast.weights(a_signs), contrast.weights(b_signs)

        def one_kernel(block: Array) -> tuple[Array, ...]:
            block = jnp.where(counted, block, 0)
            pairs = (on_a * contrast.product(block, b_signs)).sum(axis=0)
            margins = matmul(block.sum(axis=1), on_a) + matmul(block.sum(axis=0), on_b)
            return 2 * pairs, margins, 2 * block.sum()[None], 2 * (block**2).sum()[None]

        return lax.map(one_kernel, kernel(a, b))

    def on_diagonal(rows: Array, signs: Array) -> Array:
        own = jax.vmap(lambda row: kernel(row[None], row[None])[:, 0, 0], out_axes=1)(rows)
        return matmul(own, contrast.weights(signs) ** 2)

    pairs, margins, total, squares = sum_over_tiles(tile, (points, signs))
    diagonal = sum_over_rows(on_diagonal, points, signs, labels.shape[1])
    return Forms(pairs, margins, total, squares, diagonal)


class Spectrum(NamedTuple):
    """The eigenmodes of centred kernels, as far as the landmarks span them."""

    landmarks: Array  # (L, d)
    offset: Array  # (kernels, 1, L)
    basis: Array  # (kernels, L, L): (kernel(rows, landmarks) - offset) @ basis is orthonormal
    eigenvalues: Array  # (kernels, L), of the N x N matrix; 0 for modes lost to rounding

    def modes(self, kernel: Kernel, rows: Array) -> Array:
        return matmul(kernel(rows, self.landmarks) - self.offset, self.basis)


def decompose(kernel: Kernel, points: Array, landmarks: int) -> Spectrum:
    """Takes the first rows as landmarks, which is a random choice since the pool is shuffled."""
    chosen = points[:landmarks]
    among = kernel(chosen, chosen)
    values, vectors = _eigenpairs(among)
    whitened = Spectrum(
        chosen, among.mean(1, keepdims=True), vectors * _inverse_root(values), values
    )

    def moments(rows: Array, present: Array) -> tuple[Array, ...]:
        gaps = (kernel(rows, chosen) - whitened.offset) * present[:, None]
        features = matmul(gaps, whitened.basis)
        return gaps.sum(axis=1, keepdims=True), matmul(features.mT, features)

    drift, scatter = sum_over_rows(moments, points, jnp.ones_like(points[:, 0]), values.size)
    drift /= len(points)
    mean = matmul(drift, whitened.basis)
    eigenvalues, rotation = _eigenpairs(scatter - len(points) * mean.mT * mean)
    basis = matmul(whitened.basis, rotation * _inverse_root(eigenvalues))
    return Spectrum(chosen, whitened.offset + drift, basis, eigenvalues)


class Filtered(NamedTuple):
    """Kernels made by giving each eigenmode a gain of its own."""

    spectrum: Spectrum
    gains: Array  # (kernels, filters, L)
    diagonal: Array  # (kernels * filters, N)


def apply_gains(kernel: Kernel, points: Array, spectrum: Spectrum, gains: Array) -> Filtered:
    def diagonal(rows: Array) -> Array:
        return lax.collapse(matmul(gains, spectrum.modes(kernel, rows).mT ** 2), 0, 2).T

    size = tile_rows(spectrum.eigenvalues.size, len(points))
    return Filtered(spectrum, gains, map_tiles(diagonal, points, size).T)


def landmark_forms(kernel: Kernel, points: Array, filtered: Filtered, labels: Array) -> Forms:
    spectrum, gains, on_diagonal = filtered
    signs, contrast = to_signs(labels), Contrast.of(labels, points.dtype)

    def sums(tile: tuple[Array, Array], signs: Array) -> tuple[Array, ...]:
        (rows, own), weights = tile, contrast.weights(signs)
        embedded = contrast.product((kernel(rows, spectrum.landmarks) - spectrum.offset).mT, signs)
        return embedded, matmul(own.T, weights), matmul(own.T, weights**2)

    tiled = (points, on_diagonal.T)
    embedded, linear, diagonal = sum_over_rows(sums, tiled, signs, spectrum.eigenvalues.size)
    biased = lax.collapse(matmul(gains, matmul(spectrum.basis.mT, embedded) ** 2), 0, 2)
    squares = (gains**2).sum(axis=2).reshape(-1, 1) - (on_diagonal**2).sum(axis=1, keepdims=True)
    # The rows of a centred kernel sum to zero, so off the diagonal they sum to minus it.
    margins, total = -linear, -on_diagonal.sum(axis=1, keepdims=True)
    return Forms(biased - diagonal, margins, total, jnp.maximum(squares, 0), diagonal)


def _eigenpairs(matrices: Array) -> tuple[Array, Array]:
    values, vectors = jnp.linalg.eigh(matrices)
    floor = (
        SMALLEST_EIGENVALUE * jnp.finfo(values.dtype).eps * jnp.abs(values).max(1, keepdims=True)
    )
    return jnp.where(values > floor, values, 0), vectors


def _inverse_root(values: Array) -> Array:
    return jnp.where(values > 0, lax.rsqrt(values), 0)[:, None]
