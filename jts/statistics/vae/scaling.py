"""Brings rows to the scale that the networks work on. Nothing here sees a label."""

import jax.numpy as jnp
from jax import Array

from jts.numerics.frozen import Frozen
from jts.numerics.scaling import bulk, standardise

TAIL_START = 2.5


class Scaling(Frozen):
    """row = centre + unit * scaled row."""

    centre: Array
    unit: Array

    def apply(self, rows: Array) -> Array:
        return (rows - self.centre) / self.unit

    def undo(self, scaled: Array) -> Array:
        return self.centre + self.unit * scaled


def standard_scaling(rows: Array) -> Scaling:
    """The map that `standardise` applies, which can then be undone or applied to new rows."""
    standard = standardise(rows)
    span, standard_span = jnp.ptp(rows, axis=0), jnp.ptp(standard, axis=0)
    unit = jnp.where(standard_span > 0, span / standard_span, 1)
    return Scaling(rows.min(axis=0) - unit * standard.min(axis=0), unit)


def unit_scaling(rows: Array) -> Scaling:
    """Into [0, 1] by one map for all columns, which leaves rows that are there already alone."""
    low, high = jnp.minimum(rows.min(), 0), jnp.maximum(rows.max(), 1)
    return Scaling(low, high - low)


def tame_tails(rows: Array) -> Array:
    """Scales the bulk of each column, and draws the tails in by two logarithms.

    The map is increasing, so it changes no KL divergence between the samples' true laws. It keeps
    one outlier, or a rare value, from setting a column's scale.
    """
    middle, unit = bulk(rows)
    gaps = rows - middle
    sizes = jnp.abs(gaps) / unit
    excess = jnp.clip(sizes - TAIL_START, 0, jnp.finfo(sizes.dtype).max)
    tamed = jnp.sign(gaps) * (jnp.minimum(sizes, TAIL_START) + jnp.log1p(jnp.log1p(excess)))
    return (tamed - tamed.mean(axis=0)) / jnp.maximum(tamed.std(axis=0), 1)
