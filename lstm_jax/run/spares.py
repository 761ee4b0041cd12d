"""A second copy of each file of a run, from which to repair the first.

It is a gzip file, whose checksum tells which of the two is whole when they differ.
"""

import gzip
import zlib
from pathlib import Path

FOLDER = ".spare"


def place(path: Path) -> Path:
    """Where the spare of `path` is."""
    return path.parent / FOLDER / f"{path.name}.gz"


def packed(content: bytes) -> bytes:
    """A spare. Weights would hardly shrink, so nothing is compressed."""
    return gzip.compress(content, compresslevel=0, mtime=0)


def content(path: Path) -> bytes | None:
    """What was last written to `path`, if its spare is there and whole."""
    try:
        spare = place(path).read_bytes()
        return gzip.decompress(spare) if spare else None
    except (OSError, EOFError, zlib.error):
        return None


def originals(folder: Path) -> list[Path]:
    """The files in `folder` that have a spare, whether or not they are there themselves."""
    return [folder / spare.stem for spare in sorted((folder / FOLDER).glob("[!.]*.gz"))]
