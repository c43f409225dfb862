"""Distances and tests between all pairs of several samples."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jts.analyses.permutation import DEFAULT_STATISTIC
from jts.inputs.pool import pool_samples
from jts.inputs.samples import Sample, SampleLike, read_samples
from jts.numerics.frozen import Frozen, is_traced, static
from jts.numerics.keys import check_key, random_order
from jts.numerics.scaling import standardise
from jts.resampling.engine import Plan, plan_test, run_test
from jts.resampling.function import StatisticLike, as_statistic
from jts.resampling.fusion import Fused
from jts.resampling.result import is_concrete
from jts.resampling.statistic import Statistic
from jts.statistics.kernel.energy import Energy

EXACT_ENERGY_ROWS = 20_000  # in a pair; beyond this the distance uses landmarks
LANDMARKS = 1024

Pairs = tuple[tuple[int, int], ...]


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
    pairs = _pairs_by_shape(read)
    distances, pvalues = _test_pairs(key, read, pairs, statistic, n_permutations)
    name = statistic.name
    if isinstance(statistic, Fused):
        large = 2 * max(map(len, read)) > EXACT_ENERGY_ROWS
        energy = Energy(unbiased=True, landmarks=LANDMARKS if large else None)
        distances, _ = _test_pairs(key, _standardised(read), pairs, energy, 1)
        name = "standardised energy distance"
    distance, pvalue, adjusted = _matrices(distances, pvalues, sum(pairs, ()))
    return PairwiseResult(distance, pvalue, adjusted, tuple(named), name)


def _pairs_by_shape(samples: list[Sample]) -> list[Pairs]:
    """All (i, j) with i <= j, in groups that can share one compiled test."""
    shapes = [tuple((block.shape, block.dtype) for block in sample.blocks) for sample in samples]
    groups = defaultdict(list)
    for i, j in itertools.combinations_with_replacement(range(len(samples)), 2):
        groups[shapes[i], shapes[j], i == j].append((i, j))
    return [tuple(group) for group in groups.values()]


def _test_pairs(
    key: Array, samples: list[Sample], groups: list[Pairs], statistic: Statistic, count: int
) -> tuple[Any, ...]:
    """The pairs' statistics and their p-values, each in pieces that follow `groups`."""

    def test(i: Any, j: Any, x: Sample, y: Sample, halve: bool) -> tuple[Array, Array]:
        if halve:
            x, y = x.take(slice(len(x) // 2)), x.take(slice(len(x) // 2, None))
        plan = plan_test([x, y], statistic, n_permutations=count)
        return _test_pair(key, i, j, plan, halve)

    def one_by_one(pairs: Pairs) -> list[tuple[Array, Array]]:
        return [test(i, j, samples[i], samples[j], i == j) for i, j in pairs]

    def in_a_loop(pairs: Pairs) -> list[tuple[Array, Array]]:
        xs, ys = (_picker(samples, sorted(set(side))) for side in zip(*pairs, strict=True))
        halve = pairs[0][0] == pairs[0][1]

        def test_at(pair: Array) -> tuple[Array, Array]:
            return test(pair[0], pair[1], xs(pair[0]), ys(pair[1]), halve)

        return [lax.map(test_at, jnp.array(pairs))]

    # Inside a caller's jit, a Python loop would compile the test anew for every pair.
    run = in_a_loop if all(is_traced(sample.blocks) for sample in samples) else one_by_one
    return tuple(zip(*itertools.chain(*map(run, groups)), strict=True))


def _picker(samples: list[Sample], among: list[int]) -> Callable[[Array], Sample]:
    """A function from a traced position to its sample, for samples of one shape."""
    stacked = jnp.stack([samples[i].blocks[0] for i in among])
    return lambda i: replace(
        samples[among[0]], blocks=(stacked[jnp.searchsorted(jnp.array(among), i)],)
    )


@partial(jax.jit, static_argnames="shuffle")
def _test_pair(key: Array, i: Array, j: Array, plan: Plan, shuffle: bool) -> tuple[Array, Array]:
    order_key, key = jax.random.split(jax.random.fold_in(jax.random.fold_in(key, i), j))
    if shuffle:
        order = random_order(order_key, plan.layout.rows)
        plan = replace(plan, rows=jax.tree.map(lambda view: view[order], plan.rows))
    result = run_test(key, plan)
    return result.statistic, result.pvalue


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


@partial(jax.jit, static_argnames="pairs")
def _matrices(distances: Any, pvalues: Any, pairs: Pairs) -> tuple[Array, Array, Array]:
    first, second = np.transpose(pairs)
    place = np.zeros((first.max() + 1,) * 2, int)
    place[first, second] = place[second, first] = np.arange(len(pairs))
    raw, between = jnp.hstack(pvalues), np.flatnonzero(first != second)
    adjusted = raw.at[between].set(holm(raw[between]))
    return jnp.hstack(distances)[place], raw[place], adjusted[place]


def holm(pvalues: Array) -> Array:
    """Holm's step-down adjustment. A NaN stays NaN, and counts as a test that did not reject."""
    order = jnp.argsort(pvalues)
    # One rounding down, so that a product that is exactly at a level is not above it.
    scaled = pvalues[order] * jnp.arange(len(order), 0, -1) * (1 - jnp.finfo(pvalues.dtype).eps)
    stepped = jnp.clip(jax.lax.cummax(jnp.nan_to_num(scaled, nan=1)), pvalues[order], 1)
    return pvalues.at[order].set(stepped)
