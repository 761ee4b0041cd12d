"""JAX computations that happen once per call, before or after the time loop."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from jaxtyping import Array

from lstm_jax.core.types import Shape


@dataclasses.dataclass(frozen=True, eq=False)
class Deferred:
    """An array that is the same for every row and step: `compute(*inputs)`.

    Before the loop these are functions of the weights. After it they are `summed`: linear
    functions of what the loop added up over rows and steps, and so the weights' gradients.
    One without `compute` is a leaf, whose value is given to `evaluate`.
    """

    shape: Shape
    compute: Callable[..., Any] | None = None
    inputs: tuple["Deferred", ...] = ()
    summed: bool = False

    def then(self, compute: Callable[[Array], Array], shape: Shape) -> "Deferred":
        """`compute` applied to this array."""
        return Deferred(shape, compute, (self,), self.summed)


@functools.cache
def number(value: float) -> Deferred:
    """A scalar constant. Equal numbers are one object."""
    return Deferred((), lambda: np.float32(value))


def evaluate(wanted: Iterable[Deferred], leaves: dict[Deferred, Array]) -> list[Array]:
    """Computes each of `wanted`, sharing the work that they have in common."""
    known = dict(leaves)

    def value(deferred: Deferred) -> Array:
        if deferred not in known:
            assert deferred.compute is not None
            known[deferred] = deferred.compute(*map(value, deferred.inputs))
        return known[deferred]

    return [value(deferred) for deferred in wanted]


def leaves_of(wanted: Iterable[Deferred]) -> set[Deferred]:
    """The leaves that `wanted` are computed from."""
    seen, pending = set(), list(wanted)
    while pending:
        if (deferred := pending.pop()) not in seen:
            seen.add(deferred)
            pending.extend(deferred.inputs)
    return {deferred for deferred in seen if deferred.compute is None}
