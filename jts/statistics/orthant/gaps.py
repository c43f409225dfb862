"""Exact arithmetic on gaps. A cell with a rows of x and b of y has gap |a m - b n| / (n m).

The numerator passes 2^31 at 46,341 rows a side, and JAX has no int64 by default. Large pools
therefore hold it in two int32 digits.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jts.numerics.device import default_float
from jts.resampling.contrast import count_x
from jts.resampling.statistic import Statistic

RADIX = 2**28


class Gap(NamedTuple):
    """The integer high * RADIX + low; or just low, in a pool too small to need `high`."""

    high: Array | None
    low: Array

    def maximum(self, other: "Gap") -> "Gap":
        if self.high is None or other.high is None:
            return Gap(None, jnp.maximum(self.low, other.low))
        wins = self.at_least(other)
        return Gap(jnp.where(wins, self.high, other.high), jnp.where(wins, self.low, other.low))

    def at_least(self, other: "Gap") -> Array:
        if self.high is None or other.high is None:
            return self.low >= other.low
        return (self.high > other.high) | ((self.high == other.high) & (self.low >= other.low))

    def max(self, axis: Any = 0) -> "Gap":
        if self.high is None:
            return Gap(None, self.low.max(axis))
        leading = self.high == self.high.max(axis, keepdims=True)
        return Gap(self.high.max(axis), jnp.where(leading, self.low, 0).max(axis))

    def plus(self, other: "Gap") -> "Gap":
        low = self.low + other.low
        if self.high is None or other.high is None:
            return Gap(None, low)
        return Gap(self.high + other.high + low // RADIX, low % RADIX)

    def only(self, keep: Array) -> "Gap":
        return Gap(None if self.high is None else self.high * keep, self.low * keep)

    def at(self, index: Any) -> "Gap":
        return Gap(None if self.high is None else self.high[index], self.low[index])

    def to_float(self) -> Array:
        low = self.low.astype(default_float())
        return low if self.high is None else self.high.astype(low.dtype) * RADIX + low


class Sizes(NamedTuple):
    """The rows that each labelling calls x, and the rows in the pool."""

    n: Array
    total: int

    @classmethod
    def of(cls, labels: Array) -> "Sizes":
        return cls(count_x(labels), len(labels))

    @property
    def narrow(self) -> bool:
        """Whether the sum of two gaps fits one int32."""
        return self.total**2 // 2 < 2**31

    def zeros(self, *leading: int) -> Gap:
        zeros = jnp.zeros((*leading, len(self.n)), jnp.int32)
        return Gap(None if self.narrow else zeros, zeros)

    def gap(self, in_x: Array, in_pool: Array, shift: Any = 0) -> Gap:
        """The numerator for cells that hold `in_pool` rows, of which `in_x` are called x.

        `shift` is added to a m - b n before its sign is dropped.
        """
        in_x, in_pool = in_x.astype(jnp.int32), in_pool.astype(jnp.int32)
        wrapped = in_x * self.total - in_pool * self.n + shift
        if self.narrow:
            return Gap(None, jnp.abs(wrapped))
        # Wrapped integers give the low digit exactly, and rounded floats give the high one.
        rough = in_x.astype(jnp.float32) * self.total - in_pool.astype(jnp.float32) * self.n
        rough += shift
        negative = jnp.where(jnp.abs(rough) < RADIX, wrapped < 0, rough < 0)
        low = jnp.where(negative, -wrapped, wrapped) & (RADIX - 1)
        return Gap(jnp.round((jnp.abs(rough) - low) / RADIX).astype(jnp.int32), low)

    def fraction(self, numerator: Gap, terms: int = 1) -> "Fraction":
        """The mean of `terms` gaps whose numerators sum to `numerator`."""
        n = self.n.astype(default_float())
        value = numerator.to_float() / (terms * n * (self.total - n))
        return Fraction(jnp.minimum(value, 1), numerator, self.n)


class Fraction(NamedTuple):
    """A gap for each labelling: rounded, and as an exact numerator over a multiple of n m."""

    value: Array
    numerator: Gap
    n: Array


class Counting(Statistic):
    """A statistic whose `evaluate` returns a `Fraction`, which is compared exactly."""

    def finish(self, state: Any, values: Fraction) -> Array:
        return values.value

    def reaches_observed(self, state: Any, values: Fraction, scores: Array) -> Array:
        exactly = values.numerator.at_least(values.numerator.at(0))
        # Unequal clusters change the denominator; those labellings compare as floats.
        roughly = super().reaches_observed(state, values, scores)
        return jnp.where(values.n == values.n[0], exactly, roughly)
