"""Where a data file is."""

import contextlib
import contextvars
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from lstm_jax.data import public

DATA_VARIABLE = "LSTM_JAX_DATA"

_first: contextvars.ContextVar[tuple[Path, ...]] = contextvars.ContextVar("first", default=())


@contextlib.contextmanager
def found_first(files: Iterable[Path]) -> Iterator[None]:
    """A block in which `find_data` knows these files by their bare names."""
    token = _first.set((*files, *_first.get()))
    try:
        yield
    finally:
        _first.reset(token)


def find_data(name: str, folder: bool = False) -> Path:
    """The file `name`, from the working directory or else under `$LSTM_JAX_DATA`.

    A public data set that is in neither is downloaded. With `folder`, a folder will do too.
    """
    given = Path(os.path.expanduser(name))  # noqa: PTH111  # Path's own raises on `~notes.txt`.
    root = os.environ.get(DATA_VARIABLE)
    places = [given, Path(root).expanduser() / given] if root else [given]
    for place in (*(file for file in _first.get() if file.name == name), *places):
        if place.is_file() or (folder and place.is_dir()):
            return place
    for place in places:
        if place.exists():
            raise ValueError(f"{place} is not a regular file")
    if name in public.sources():
        return public.download(name, Path(root).expanduser() if root else None)
    if given.is_absolute():
        raise ValueError(f"there is no file {name}")
    where = f"under ${DATA_VARIABLE} ({root or 'which is not set'})"
    raise ValueError(f"there is no file {name} in the working directory or {where}")
