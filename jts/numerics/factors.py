"""Matrix factorisations that cannot hang a CPU.

Given a stack of matrices, jaxlib's LAPACK call shares them among XLA's threads, and waits on one of
those. As many such calls at once as there are cores then wait for ever. So on a CPU these take one
matrix at a time, also under `vmap`. They have no reverse-mode gradient.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import sequential_vmap

from jts.numerics.device import on_accelerator


def _for_stacks(factorise: Callable[[Array], Any]) -> Callable[[Array], Any]:
    @wraps(factorise)
    def of_stack(matrices: Array) -> Any:
        each = factorise if on_accelerator() else sequential_vmap(factorise)
        for _ in matrices.shape[:-2]:
            each = jax.vmap(each)
        return each(matrices)

    return of_stack


@_for_stacks
def eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """The ascending eigenvalues of a symmetric matrix, and its eigenvectors as columns."""
    return tuple(jnp.linalg.eigh(matrix, symmetrize_input=False))


@_for_stacks
def inverse_cholesky(matrix: Array) -> Array:
    """The lower triangular W with W matrix W' = I."""
    root = jnp.linalg.cholesky(matrix, symmetrize_input=False)
    return jax.scipy.linalg.solve_triangular(root, jnp.eye(len(root), dtype=root.dtype), lower=True)


@_for_stacks
def orthonormal(columns: Array) -> Array:
    """A basis of the columns' span."""
    return jnp.linalg.qr(columns)[0]
