"""Spreads numbered pieces of work over the devices of a mesh."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from jts.numerics.brief import brief


def check_mesh(mesh: Any) -> None:
    if mesh is not None and not isinstance(mesh, Mesh):
        raise TypeError(f"mesh must be a Mesh, as jax.make_mesh returns, not {brief(mesh)}.")


def replicated(rows: Array) -> Array:
    """Gathers rows that are sharded over Explicit axes, since every device needs the whole pool."""
    sharding = jax.typeof(rows).sharding
    if not any(sharding.spec):
        return rows
    return jax.sharding.reshard(rows, sharding.update(spec=PartitionSpec()))


def spread(work: Callable[[Any, Array], Any], shared: Any, total: int, mesh: Mesh | None) -> Any:
    """work(shared, arange(total)), with a run of indices on each device and the result on all."""
    if mesh is None:
        return work(shared, jnp.arange(total, dtype=jnp.int32))
    each = -(-total // mesh.size)

    def on_device(shared: Any) -> Any:
        indices = each * lax.axis_index(mesh.axis_names) + jnp.arange(each, dtype=jnp.int32)
        results = work(shared, jnp.minimum(indices, total - 1))
        return jax.tree.map(
            lambda leaf: lax.all_gather(leaf, mesh.axis_names, tiled=True)[:total], results
        )

    # Nothing goes in or comes out sharded, so Auto and Explicit axes behave alike.
    everywhere = PartitionSpec()
    return jax.shard_map(
        on_device, mesh=mesh, in_specs=everywhere, out_specs=everywhere, check_vma=False
    )(shared)
