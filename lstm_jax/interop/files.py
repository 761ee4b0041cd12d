"""Named arrays from files, with no unpickling."""

import contextlib
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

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
        with (
            unreadable(path, safetensors.SafetensorError),
            safetensors.safe_open(path, "np") as file,
        ):
            names = file.keys()
            return {name: file.get_tensor(name) if wanted(name) else None for name in names}
    if path.suffix.lower() != ".npz":
        raise ValueError(f"expected a .safetensors or .npz file; got {path}")
    with unreadable(path), zipfile.ZipFile(path) as archive:
        entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
        check_size(sum(entry.file_size for name, entry in entries.items() if wanted(name)))
        return {
            name: np.lib.format.read_array(archive.open(entry)) if wanted(name) else None
            for name, entry in entries.items()
        }


def check_size(size: int) -> None:
    """Of what a compressed file would unpack to."""
    if size > MAX_BYTES:
        raise ValueError(f"its weights take {size:,} bytes, and the limit is {MAX_BYTES:,}")


@contextlib.contextmanager
def unreadable(path: Path, *own: type[Exception]) -> Iterator[None]:
    """Names the file in whatever its reader raises."""
    failures: tuple[type[Exception], ...]
    failures = (*own, ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error)
    try:
        yield
    except failures as error:
        raise ValueError(f"cannot read {path}, which may be cut short: {error}") from error
