"""Designs say which rows may trade labels. They change nothing else about a test."""

import math
from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np

from jts.numerics.frozen import Frozen, is_traced, static
from jts.resampling.labellings import Grouping

MAX_PERMUTATIONS = 10**8


class Design(Frozen):
    """Independent rows: any n of the pooled rows may be called x."""

    def group(self, n: int, m: int) -> Grouping:
        """How the pooled rows, x first, are tied together."""
        return Grouping(_observed(n, m))

    def count_splits(self, n: int, m: int) -> float:
        """The number of labellings; infinity if that is unknown or too large to enumerate."""
        return _product_of_choices([(n, m)])


class Paired(Design):
    """x[i] and y[i] belong together, and a labelling swaps rows within pairs.

    >>> import jax, jts
    >>> x = jax.numpy.arange(6.0)
    >>> gain = lambda a, b: (b - a).mean()
    >>> result = jts.permutation_test(jax.random.key(0), x, x + 0.5, gain, design=jts.Paired())
    >>> float(result.pvalue) == 1 / 2**6
    True
    """

    def group(self, n: int, m: int) -> Grouping:
        if n != m:
            raise ValueError(f"Paired() needs as many rows in x as in y, not {n} and {m}.")
        return Grouping(_observed(n, m), paired=True)

    def count_splits(self, n: int, m: int) -> float:
        return _product_of_choices((1, 1) for _ in range(n))


class _Identified(Design):
    x_ids: Any
    y_ids: Any

    def __init__(self, x_ids: Any, y_ids: Any) -> None:
        if not is_traced(x_ids, y_ids):
            x_ids, y_ids = _number_ids(x_ids, y_ids)
        vars(self).update(x_ids=x_ids, y_ids=y_ids)

    def _pooled_ids(self, n: int, m: int) -> Any:
        for name, ids, rows in (("x", self.x_ids, n), ("y", self.y_ids, m)):
            if np.shape(ids) != (rows,):
                raise ValueError(
                    f"{name}_ids must have one id for each of the {rows} rows of {name}, "
                    f"not shape {np.shape(ids)}."
                )
        return (jnp if is_traced(self) else np).concatenate([self.x_ids, self.y_ids])


class Strata(_Identified):
    """Rows trade labels only within a stratum, such as a site or a batch.

    An id names the same stratum in both samples. Ids may be numbers, text or dates.

    >>> import jax, jts
    >>> sites = jts.Strata(["a", "a", "b"], ["a", "b", "b"])
    >>> jts.permutation_test(jax.random.key(0), [1, 2, 7], [3, 8, 9], design=sites).n_permutations
    9
    """

    __init__ = _Identified.__init__

    def group(self, n: int, m: int) -> Grouping:
        strata = self._pooled_ids(n, m)
        if not is_traced(self) and not np.isin(self.x_ids, self.y_ids).any():
            raise ValueError(
                "No stratum has rows in both x and y, so no rows can trade labels. "
                "For groups that lie wholly in one sample, use Clusters."
            )
        return Grouping(_observed(n, m), strata=strata)

    def count_splits(self, n: int, m: int) -> float:
        if is_traced(self):
            return math.inf
        sizes = [np.bincount(ids, minlength=n + m) for ids in (self.x_ids, self.y_ids)]
        return _product_of_choices(np.stack(sizes, 1)[sizes[0] * sizes[1] > 0])


class Clusters(_Identified):
    """Whole clusters, such as subjects or videos, trade labels. They may differ in size.

    Each sample numbers its own clusters: an id that stands in both names two clusters.

    >>> import jax, jts
    >>> subjects = jts.Clusters([0, 0, 1], [2, 3, 3])
    >>> result = jts.permutation_test(jax.random.key(0), [1, 2, 7], [3, 8, 9], design=subjects)
    >>> result.n_permutations
    6
    """

    equal_sizes: bool = static(default=False)  # known to leave n and m as they are

    def __init__(self, x_ids: Any, y_ids: Any) -> None:
        super().__init__(x_ids, y_ids)
        if not is_traced(self):
            sizes = [np.unique(ids, return_counts=True)[1] for ids in (self.x_ids, self.y_ids)]
            equal = self.x_ids.ndim == 1 and len(np.unique(np.concatenate(sizes))) == 1
            vars(self).update(equal_sizes=equal)

    def group(self, n: int, m: int) -> Grouping:
        return Grouping(_observed(n, m), clusters=self._pooled_ids(n, m))

    def count_splits(self, n: int, m: int) -> float:
        if is_traced(self):
            return math.inf
        return _product_of_choices([(len(np.unique(self.x_ids)), len(np.unique(self.y_ids)))])


def _observed(n: int, m: int) -> np.ndarray:
    return np.arange(n + m) < n


def _product_of_choices(strata: Iterable[Any]) -> float:
    ways = 1
    for n, m in strata:
        if min(n, m) > 20 or (ways := ways * math.comb(n + m, n)) > MAX_PERMUTATIONS:
            return math.inf
    return ways


def _number_ids(x_ids: Any, y_ids: Any) -> list[np.ndarray]:
    """Numbers ids of any type from 0, before JAX can wrap or round them."""
    given = {"x_ids": np.asarray(x_ids), "y_ids": np.asarray(y_ids)}
    for name, ids in given.items():
        if ids.ndim == 0:
            raise ValueError(f"{name} must have one id for each row, not {ids}.")
        kinds = {type(item) for item in ids.flat} if ids.dtype == object else set()
        if len(kinds) > 1 or type(None) in kinds or (ids != ids).any():
            raise ValueError(f"{name} has missing ids, or ids of mixed types. Give each row one.")
    joined = np.concatenate(list(given.values()), axis=-1)
    numbers = np.unique(joined, return_inverse=True)[1].astype(np.int32)
    return np.split(numbers, [given["x_ids"].shape[-1]], axis=-1)
