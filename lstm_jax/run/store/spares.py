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
        spare = place(path).read_bytes() if place(path).is_file() else b""
        unpacker = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
        whole = unpacker.decompress(spare, len(spare))  # One that grows is not ours.
    except (OSError, zlib.error):
        return None
    return whole if unpacker.eof and not unpacker.unused_data else None


def originals(folder: Path) -> list[Path]:
    """The files in `folder` that have a spare, whether or not they are there themselves."""
    return [folder / spare.stem for spare in sorted((folder / FOLDER).glob("[!.]*.gz"))]
