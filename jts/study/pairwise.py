"""Distances and tests between all pairs of several samples."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jts.core.engine import plan_test, run_test
from jts.core.frozen import Frozen, static
from jts.core.function import StatisticLike, as_statistic
from jts.core.labellings import random_order
from jts.core.pool import pool_samples
from jts.core.result import is_concrete
from jts.core.samples import Sample, SampleLike, read_samples
from jts.core.scaling import standardise
from jts.core.statistic import check_key
from jts.fusion.combine import Fused
from jts.kernel.energy import Energy
from jts.permutation import DEFAULT_STATISTIC

EXACT_ENERGY_ROWS = 20_000  # in a pair; beyond this the distance uses landmarks
LANDMARKS = 1024


class PairwiseResult(Frozen):
    """Symmetric k x k matrices. The diagonal compares two random halves of one sample.

    Attributes:
        distance: the statistic, or for a fused one the distance that `distance_name` names.
        pvalue: each pair's own p-value.
        adjusted_pvalue: Holm's adjustment over the k (k - 1) / 2 pairs. The diagonal is left raw.
        labels: the samples' names, or their positions.
    """

    distance: Array
    pvalue: Array
    adjusted_pvalue: Array
    labels: tuple[Any, ...] = static()
    distance_name: str = static()

    def __repr__(self) -> str:
        if not is_concrete(self.pvalue) or self.pvalue.ndim != 2:
            return f"PairwiseResult(pvalue={self.pvalue!r})"
        distance, adjusted = np.asarray(self.distance), np.asarray(self.adjusted_pvalue)
        cells = [["", *map(str, self.labels)]] + [
            [
                str(label),
                *(f"{d:.3g} ({p:.2g})" for d, p in zip(distance[i, : i + 1], row, strict=False)),
            ]
            for i, (label, row) in enumerate(zip(self.labels, adjusted, strict=True))
        ]
        width = 2 + max(len(cell) for row in cells for cell in row)
        lines = ["".join(cell.ljust(width) for cell in row).rstrip() for row in cells]
        return "\n".join([f"{self.distance_name} (Holm-adjusted p-value)", *lines])


def pairwise(
    key: Array,
    samples: Iterable[SampleLike] | Mapping[Any, SampleLike],
    statistic: StatisticLike = DEFAULT_STATISTIC,
    *,
    n_permutations: int | None = None,
) -> PairwiseResult:
    """Tests every pair of k samples of any sizes. It compiles once for each distinct shape.

    A fused score means nothing outside its own test. With a fused statistic, `distance` is
    therefore the unbiased energy distance, on columns standardised over all k samples.

    Args:
        samples: a sequence of samples, a mapping from names to samples, or a frame's groups.
        statistic: entries (i, j) and (j, i) both hold statistic(samples[i], samples[j]), i < j.
        n_permutations: by default at least 999, and enough for an adjusted p-value of 0.025.

    >>> import jax, jts
    >>> rows = jax.random.normal(jax.random.key(1), (3, 40))
    >>> groups = {"a": rows[0], "b": rows[1], "far": rows[2] + 9}
    >>> (jts.pairwise(jax.random.key(0), groups, jts.DDKS()).adjusted_pvalue[0] < 0.05).tolist()
    [False, False, True]
    """
    key, statistic, named = check_key(key), as_statistic(statistic), _by_label(samples)
    if len(named) < 2:
        raise ValueError(f"samples must hold at least two samples, not {len(named)}.")
    read = read_samples({f"samples[{label!r}]": sample for label, sample in named.items()})
    for label, sample in zip(named, read, strict=True):
        if len(sample) < 2:
            raise ValueError(f"samples[{label!r}] needs at least 2 rows, to be cut in halves.")
    k = len(read)
    if n_permutations is None:
        n_permutations = max(999, 20 * k * (k - 1) - 1)
    scaled = _standardised(read) if isinstance(statistic, Fused) else None

    def test(key: Array, group: list[Sample], i: int, j: int, chosen: Any, count: int) -> Any:
        if i != j:
            return run_test(key, plan_test([group[i], group[j]], chosen, n_permutations=count))
        half = len(group[i]) // 2
        halves = [group[i].take(slice(half)), group[i].take(slice(half, None))]
        plan = plan_test(halves, chosen, n_permutations=count)
        key, rows = _shuffled(key, plan.rows)
        return run_test(key, replace(plan, rows=rows))

    distances, pvalues = [], []
    pairs = list(itertools.combinations_with_replacement(range(k), 2))
    for (i, j), pair_key in zip(pairs, jax.random.split(key, len(pairs)), strict=True):
        result = test(pair_key, read, i, j, statistic, n_permutations)
        pvalues.append(result.pvalue)
        if scaled is not None:
            large = len(read[i]) + len(read[j]) > EXACT_ENERGY_ROWS
            energy = Energy(unbiased=True, landmarks=LANDMARKS if large else None)
            result = test(pair_key, scaled, i, j, energy, 1)
        distances.append(result.statistic)
    name = statistic.name if scaled is None else "standardised energy distance"
    return PairwiseResult(*_matrices(distances, pvalues), tuple(named), name)  # type: ignore[call-arg]


def _by_label(samples: Any) -> dict[Any, SampleLike]:
    if isinstance(samples, Mapping):
        return dict(samples)
    if hasattr(type(samples), "columns"):
        raise TypeError("samples must be several samples, not one frame. Pass frame.groupby(...).")
    items = list(samples)
    if all(isinstance(item, tuple) and hasattr(item[-1], "shape") for item in items):
        return {_plain(label): group for label, group in items}
    return dict(enumerate(items))


def _plain(label: Any) -> Any:
    """Polars labels a group with a tuple, even of one."""
    return label[0] if isinstance(label, tuple) and len(label) == 1 else label


def _standardised(samples: list[Sample]) -> list[Sample]:
    pool = pool_samples(samples, "centred")
    rows = jax.jit(standardise)(pool.rows)
    if not is_concrete(rows):
        rows = jnp.where(pool.finite, rows, jnp.nan)
    ends = np.cumsum([len(sample) for sample in samples])
    whole = Sample((np.asarray(rows) if is_concrete(rows) else rows,), rows.shape[1:])
    return [whole.take(slice(end - len(s), end)) for s, end in zip(samples, ends, strict=True)]


@jax.jit
def _shuffled(key: Array, rows: Any) -> tuple[Array, Any]:
    order_key, key = jax.random.split(key)
    return key, jax.tree.map(lambda view: view[random_order(order_key, len(view))], rows)


@jax.jit
def _matrices(distances: list[Array], pvalues: list[Array]) -> tuple[Array, Array, Array]:
    k = int((2 * len(pvalues)) ** 0.5)
    first, second = np.triu_indices(k)
    place = np.zeros((k, k), int)
    place[first, second] = place[second, first] = np.arange(len(first))
    raw, between = jnp.array(pvalues), np.flatnonzero(first != second)
    adjusted = raw.at[between].set(holm(raw[between]))
    return jnp.array(distances)[place], raw[place], adjusted[place]


def holm(pvalues: Array) -> Array:
    """Holm's step-down adjustment. A NaN stays NaN, and counts as a test that did not reject."""
    order = jnp.argsort(pvalues)
    # One rounding down, so that a product that is exactly at a level is not above it.
    scaled = pvalues[order] * jnp.arange(len(order), 0, -1) * (1 - jnp.finfo(pvalues.dtype).eps)
    stepped = jnp.clip(jax.lax.cummax(jnp.nan_to_num(scaled, nan=1)), pvalues[order], 1)
    return pvalues.at[order].set(stepped)
