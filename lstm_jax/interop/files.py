"""Named arrays from files, with no unpickling."""

import contextlib
import os
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

MAX_BYTES = 2**32
_PICKLED = (".pt", ".pth", ".pkl", ".pickle", ".bin", ".ckpt", ".tar")


def as_path(source: object) -> Path | None:
    """The file that `source` names, if it is a name."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    if path.suffix.lower() in _PICKLED:
        raise ValueError(
            f"{path} is a pickle, and loading one can run any code. If you trust it, convert it: "
            f"s = torch.load({str(path)!r}, 'cpu', weights_only=True); safetensors.torch.save_file("
            "{k: v.contiguous().clone() for k, v in s.get('state_dict', s).items()}, "
            f"{str(path.with_suffix('.safetensors'))!r})"
        )
    return path


def read_arrays(path: Path, wanted: Callable[[str], bool]) -> dict[str, Any]:
    """Every name of a safetensors or `.npz` file, with None for those that are not `wanted`."""
    import safetensors

    if path.suffix.lower() == ".safetensors":
        with unreadable(path), safetensors.safe_open(path, "np") as file:
            names = file.keys()
            return {name: file.get_tensor(name) if wanted(name) else None for name in names}
    if path.suffix.lower() != ".npz":
        raise ValueError(f"expected a .safetensors or .npz file; got {path}")
    # The warnings are of a header's old spelling.
    with (
        unreadable(path),
        zipfile.ZipFile(path) as archive,
        warnings.catch_warnings(action="ignore"),
    ):
        entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
        check_size(sum(entry.file_size for name, entry in entries.items() if wanted(name)))
        return {
            name: _whole_array(archive.open(entry)) if wanted(name) else None
            for name, entry in entries.items()
        }


def _whole_array(member: IO[bytes]) -> np.ndarray:
    array = np.lib.format.read_array(member)
    member.read()  # The checksum is compared only at the end.
    return array


def check_size(size: int) -> None:
    """Of what a compressed file would unpack to."""
    if size > MAX_BYTES:
        raise ValueError(f"its weights take {size:,} bytes, and the limit is {MAX_BYTES:,}")


@contextlib.contextmanager
def unreadable(path: Path) -> Iterator[None]:
    """Around another library's parser, from which a damaged file can draw any exception."""
    try:
        yield
    except Exception as error:
        cause = str(error) or type(error).__name__
        raise ValueError(f"cannot read {path}, which may be cut short: {cause}") from error


@contextlib.contextmanager
def naming(source: object) -> Iterator[None]:
    """Around a whole import. If it is of a file, any failure is a `ValueError` that names it."""
    path = as_path(source)
    try:
        yield
    except Exception as error:
        if path is None or isinstance(error, Warning) or str(path) in str(error):
            raise
        # A config or a graph that parses may still hold anything in any place.
        cause = error if isinstance(error, ValueError) else f"it is malformed ({error!r})"
        raise ValueError(f"{path}: {cause}") from error
