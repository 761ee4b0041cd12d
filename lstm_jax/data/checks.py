"""What the readers of all formats refuse alike."""

import contextlib
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

# Typed, so that an array of narrower floats is widened to meet it.
LARGEST = np.float64(1e30)


@contextlib.contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Around another library's parser, from which a damaged file can draw any exception."""
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300] or "it is cut off"
        raise ValueError(f"{path} is damaged, or is no {kind}: {cause}") from error


def check_size(name: Path | str, size: int, limit: int, verb: str = "is larger") -> None:
    """`size` and `limit` are in bytes."""
    if size > limit:
        shown = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
        raise ValueError(f"{name} {verb} than the limit of {shown}")


def check_zip(path: Path, kind: str, limit: int) -> None:
    """By its directory, before anything is unpacked."""
    with parsing(path, kind), zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    check_size(path, size, limit, "unpacks to more")
