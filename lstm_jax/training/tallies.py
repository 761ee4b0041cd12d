"""How a scalar of every step becomes one number in the log. Zeros are a tally of nothing."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array


class Mean(NamedTuple):
    """Of the finite values since the last validation."""

    value: Array
    steps: Array

    @classmethod
    def empty(cls) -> Self:
        return cls(jnp.float32(0), jnp.int32(0))

    def add(self, value: Array) -> "Mean":
        known = jnp.isfinite(value := jnp.float32(value))
        steps = self.steps + known
        return Mean(jnp.where(known, self.value + (value - self.value) / steps, self.value), steps)

    def logged(self, step: int) -> float:
        return float(self.value)


class Last(NamedTuple):
    """That of the step before the validation, if it is finite."""

    value: Array
    steps: Array

    @classmethod
    def empty(cls) -> Self:
        return cls(jnp.float32(0), jnp.int32(0))

    def add(self, value: Array) -> "Last":
        known = jnp.isfinite(value)
        return Last(jnp.where(known, jnp.float32(value), 0), jnp.int32(known))

    def logged(self, step: int) -> float:
        return float(str(self.value))  # 0.001, not 0.0010000000474974513.


class Total(NamedTuple):
    """Over the whole run, of a count that is the same at every step. No int32 could hold it."""

    each: Array
    steps: Array

    @classmethod
    def empty(cls) -> Self:
        return cls(jnp.int32(0), jnp.int32(0))

    def add(self, value: Array) -> "Total":
        return Total(jnp.int32(value), jnp.int32(1))

    def logged(self, step: int) -> int:
        return int(self.each) * step


Tally = Mean | Last | Total
