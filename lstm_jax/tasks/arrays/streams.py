"""A user's iterable of batches, which is read as training goes."""

import contextlib
import copy
import itertools
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sized
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from lstm_jax.tasks.arrays.form import Form
from lstm_jax.tasks.arrays.pools import Pool
from lstm_jax.tasks.arrays.reading import read_pair
from lstm_jax.tasks.task import Batch

_MOST_HELD_BYTES, _MOST_HELD_BATCHES = 2**30, 100_000
_END = object()
_in_use: "weakref.WeakValueDictionary[int, Stream]" = weakref.WeakValueDictionary()


class Stream:
    """Each batch is one step. An iterable that can start again does so when it ends.

    Attributes:
        source: The iterable, or the function that makes it.
        first: The first batch, which decides the form.
        per_step: Whether it has a target for each step.
    """

    def __init__(self, source: Any, per_step: bool | None) -> None:
        self.source, self._taken = source, 0
        opened = _opened(source, "xs")
        # Another thread is outside any trace of the caller's, so the source may use JAX.
        with ThreadPoolExecutor(1, "lstm_jax feed") as thread:
            first = thread.submit(_next, opened, 0).result()
        if first is _END:
            raise ValueError("xs has no batches")
        self._once = opened is source
        self._open: Iterator[Any] | None = itertools.chain([first], opened)
        # A copy, since a loader may fill the same buffer again.
        self.first, self.per_step = read_pair(*copy.deepcopy(_pair(first, 0)), per_step)

    @property
    def length(self) -> int | None:
        """The batches in one pass, if the iterable can tell."""
        with contextlib.suppress(TypeError):  # A loader's `len` may only ask its own source.
            return len(self.source) if isinstance(self.source, Sized) else None
        return None

    def batches(self, form: Form, start: int) -> Iterator[Batch]:
        """From step `start` on. Those before it are read, and dropped."""
        _in_use[id(self.source)] = self
        try:
            for number, item in self._numbered(start):
                if number >= start:
                    of = f" of batch {number}"
                    pool = read_pair(*_pair(item, number), form.per_step, of)[0]
                    yield self.padded(form, form.fitted(pool, of))
        finally:
            if not self._once:
                _in_use.pop(id(self.source), None)

    def padded(self, form: Form, pool: Pool) -> Batch:
        """To the first batch's shape or else to a power of two, since each shape is compiled."""
        first, longest = self.first, int(pool.all_lengths().max())
        rows = first.size if pool.size <= first.size else _rounded_up(pool.size)
        if pool.lengths is not None or first.lengths is not None or longest != first.xs.shape[1]:
            pool, longest = pool.end_to_end(form.per_step), _rounded_up(longest)
        return form.batch(pool, np.arange(rows) % pool.size, np.arange(rows) < pool.size, longest)

    def _numbered(self, start: int) -> Iterator[tuple[int, Any]]:
        number = self._taken if self._once else 0
        if number > start:
            raise ValueError(
                "xs is an iterator that has been read already; pass a function that makes it anew"
            )
        while True:
            opened, before = self._open or _opened(self.source, "xs"), number
            self._open = opened if self._once else None
            while (item := _next(opened, number)) is not _END:
                number = self._taken = number + 1
                yield number - 1, item
            if number == before:
                raise ValueError(
                    f"xs ran out after {number:,} batches; train for at most that many steps, or "
                    "pass a list or a function that makes the batches anew"
                )


def stream_of(source: Any, per_step: bool | None) -> Stream:
    """That of an iterator, or of a source being read, is shared.

    A sweep builds its task again and again, and a look at the first batch must not cost one.
    """
    stream = _in_use.get(id(source)) or Stream(source, per_step)
    if isinstance(source, Iterator):
        _in_use[id(source)] = stream
    return stream


def is_pair(given: Any) -> bool:
    """Whether it is `(xs, ys)`, and not a list of two such batches."""
    if not isinstance(given, tuple | list) or len(given) != 2:
        return False
    batch = all(isinstance(own, tuple | list) and len(own) == 2 for own in given)
    return isinstance(given, tuple) or not batch


def joined(source: Any, name: str) -> tuple[list[Any], list[Any]]:
    """The sequences and targets of all the batches, in memory."""
    xs: list[Any] = []
    ys: list[Any] = []
    opened, size = _opened(source, name), 0
    for number in range(_MOST_HELD_BATCHES):
        if (item := _next(opened, number, name)) is _END:
            return xs, ys
        inputs, targets = _pair(item, number, name)
        size += read_pair(inputs, targets, None, f" of batch {number} of {name}")[0].xs.nbytes
        if size > _MOST_HELD_BYTES:
            break
        # Copies, since a loader may fill the same buffer again.
        xs.extend(map(np.array, inputs))
        ys.extend(map(np.array, targets))
    raise ValueError(
        f"the batches of {name} are kept in memory, so they must end within 1 GiB and "
        f"{_MOST_HELD_BATCHES:,} batches; pass more as memory-mapped arrays"
    )


def _opened(source: Any, name: str) -> Iterator[Any]:
    made = source() if callable(source) and not isinstance(source, Iterable) else source
    iterable = isinstance(made, Iterable) or hasattr(made, "__getitem__")
    if not iterable or isinstance(made, str | Mapping) or hasattr(made, "__array__"):
        wanted = (
            "xs needs ys, or must be" if name == "xs" else f"{name} must be a share, (xs, ys) or"
        )
        raise ValueError(f"{wanted} an iterable of (xs, ys) batches; got {type(made).__name__}")
    return iter(made)


def _next(opened: Iterator[Any], number: int, name: str = "xs") -> Any:
    try:
        return next(opened, _END)
    except Exception as error:
        raise ValueError(f"reading batch {number} of {name} raised {error!r}") from error


def _pair(item: Any, number: int, name: str = "xs") -> tuple[Any, Any]:
    if not isinstance(item, tuple | list) or len(item) != 2:
        size = f" of {len(item)}" if isinstance(item, tuple | list) else ""
        raise ValueError(
            f"batch {number} of {name} must be a pair (xs, ys); got {type(item).__name__}{size}"
        )
    return item[0], item[1]


def _rounded_up(size: int) -> int:
    return 1 << (size - 1).bit_length()
