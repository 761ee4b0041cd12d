"""Where a data file is."""

import os
from pathlib import Path

from lstm_jax.data import public

DATA_VARIABLE = "LSTM_JAX_DATA"


def find_data(name: str, folder: bool = False) -> Path:
    """The file `name`, from the working directory or else under `$LSTM_JAX_DATA`.

    A public data set that is in neither is downloaded. With `folder`, a folder will do too.
    """
    given = Path(os.path.expanduser(name))  # noqa: PTH111  # Path's own raises on `~notes.txt`.
    root = os.environ.get(DATA_VARIABLE)
    places = [given, Path(root).expanduser() / given] if root else [given]
    for place in places:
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
