"""Finding the cells of any model, with their weights and inputs, by watching it run."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any, NamedTuple

from lstm_jax.core.cell import Cell
from lstm_jax.core.types import Params


class Unrolled(NamedTuple):
    """One call of `unroll`, batch-major."""

    cell: Cell
    params: Params
    xs: Any
    reverse: bool


_calls: contextvars.ContextVar[list[Unrolled]] = contextvars.ContextVar("calls")


def note(call: Unrolled) -> None:
    """Does nothing unless someone is watching."""
    _calls.get([]).append(call)


@contextlib.contextmanager
def watching() -> Iterator[list[Unrolled]]:
    """Yields the list of the calls in the block, which must not be traced."""
    calls: list[Unrolled] = []
    token = _calls.set(calls)
    try:
        yield calls
    finally:
        _calls.reset(token)
