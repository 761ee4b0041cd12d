"""The public data sets of the shipped configs, each pinned by `sources.tsv`."""

import csv
import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MIRROR_VARIABLE = "LSTM_JAX_MIRROR"
_GITHUB = "https://raw.githubusercontent.com"
_SPEAKERS = ("george", "jackson", "lucas", "nicolas", "theo", "yweweler")
# The sources that are folders. The checksum of one is that of its files, end to end.
FOLDERS = {
    "fsdd/recordings": [
        f"{d}_{s}_{take}.wav" for d in range(10) for s in _SPEAKERS for take in range(50)
    ]
}


def sources() -> dict[str, dict[str, str]]:
    """Each file's checksum and origin, by its path under the data folder."""
    lines = Path(__file__).with_name("sources.tsv").read_text("utf-8").splitlines()
    return {row["file"]: row for row in csv.DictReader(lines, delimiter="\t")}


def download(name: str, root: Path | None) -> Path:
    """One of the `sources`, under `root` or else in the user's cache, fetched if it is absent."""
    import pooch  # type: ignore[import-untyped]

    source, mirror = sources()[name], os.environ.get(MIRROR_VARIABLE) or _GITHUB
    address = "{repository}/{commit}/{path}".format_map(source)
    target = (root or pooch.os_cache("lstm_jax")) / name
    if target.exists():
        return target
    folder = "https://github.com/{repository}/tree/{commit}/{path}".format_map(source)
    advice = (
        f"fetch {folder if name in FOLDERS else f'{_GITHUB}/{address}'} and save it as {target}"
    )
    if mirror == "off":
        raise ValueError(f"{name} is absent, and ${MIRROR_VARIABLE} is off; {advice}")
    try:
        return _fetch(
            f"{mirror.rstrip('/')}/{address}", FOLDERS.get(name), source["sha256"], target
        )
    except (OSError, ValueError) as error:
        cause = error if isinstance(error, _WrongChecksum) else type(error).__name__
        raise ValueError(
            f"{name} is absent, and its download failed ({cause}); {advice}"
        ) from error


class _WrongChecksum(ValueError):
    pass


def _fetch(url: str, names: list[str] | None, checksum: str, target: Path) -> Path:
    """A file, or a folder of those `names`. It appears whole, and a failure keeps what came."""
    import filelock
    import pooch

    def fetch(url: str, path: Path) -> bytes:
        if not path.exists():
            arriving = path.with_name(f"{path.name}.arriving")
            pooch.HTTPDownloader()(url, arriving, None)
            arriving.rename(path)
        return path.read_bytes()

    scratch = target.with_name(f".{target.name}.partial")
    target.parent.mkdir(parents=True, exist_ok=True)
    urls = {name: f"{url}/{name}" for name in names} if names else {target.name: url}
    with filelock.FileLock(scratch.with_suffix(".lock")), ThreadPoolExecutor(8) as pool:
        if not target.exists():  # Another process may have held the lock.
            scratch.mkdir(exist_ok=True)
            contents = pool.map(fetch, urls.values(), [scratch / name for name in urls])
            if hashlib.sha256(b"".join(contents)).hexdigest() != checksum:
                shutil.rmtree(scratch)
                raise _WrongChecksum("its checksum is wrong")
            (scratch if names else scratch / target.name).rename(target)
            shutil.rmtree(scratch, ignore_errors=True)
    return target
