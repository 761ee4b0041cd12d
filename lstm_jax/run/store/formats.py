"""The format of a run folder, which its config records. A run keeps the one that it began in."""

import contextlib
from pathlib import Path

from lstm_jax.run.errors import RunError
from lstm_jax.run.store.documents import read_document

FORMAT = 2
"""Format 1 let equal examples part, split each file on its own, and tested on some windows only."""


def format_of(config: Path, otherwise: int = FORMAT) -> int:
    """That of the folder with this saved config, if it can be read. The first had no such key."""
    with contextlib.suppress(RunError):  # Whatever needs the rest of the file reports its damage.
        if isinstance(saved := read_document(config).get("format", 1), int):
            return saved
    return otherwise
