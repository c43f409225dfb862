"""Sets rows aside for training, and keeps the others exchangeable under their design."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array

from jts.numerics.keys import random_order
from jts.resampling.labellings import Grouping, arrange_units


def hold_out(key: Array, grouping: Grouping, n: int, spent: tuple[int, int]) -> Any:
    """Sets about `spent` rows of x and of y aside for training, from a pool that starts with x.

    Returns those rows, the other rows, and the grouping of the others.
    """
    total = len(grouping.labels)
    shuffled = random_order(key, total)
    if grouping.clusters is not None:
        return _hold_out_clusters(shuffled, grouping, sum(spent))
    x_rows = shuffled[jnp.nonzero(shuffled < n, size=n)]
    y_rows = x_rows + n if grouping.paired else shuffled[jnp.nonzero(shuffled >= n, size=total - n)]
    kept = jnp.concatenate([x_rows[spent[0] :], y_rows[spent[1] :]])
    return jnp.concatenate([x_rows[: spent[0]], y_rows[: spent[1]]]), kept, grouping.take(kept)


def _hold_out_clusters(shuffled: Array, grouping: Grouping, spent: int) -> Any:
    """Deals whole clusters from x and y in turn, and cuts the line after `spent` rows."""
    units = arrange_units(grouping, ordered=True)
    assert units.source is not None
    n_x = units.quota[0]
    n_y = units.left[0] - n_x
    in_x = jnp.arange(len(shuffled)) < grouping.labels.sum()
    x_turn, y_turn = (
        jnp.zeros_like(shuffled).at[shuffled].set(jnp.cumsum(side[shuffled], dtype=jnp.int32))
        for side in (units.leads & in_x, units.leads & ~in_x)
    )
    progress = jnp.where(in_x, (x_turn - 0.5) / n_x, (y_turn - 0.5) / n_y)
    order = jnp.lexsort((units.source, progress[units.source]))
    kept = order[spent:]
    # The cluster that the cut splits was seen in training, so it keeps its label: it is a stratum.
    seen = units.source[kept] == units.source[order[spent - 1]]
    return order[:spent], kept, replace(grouping.take(kept), strata=seen.astype(jnp.int32))
