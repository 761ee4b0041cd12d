"""The public data sets of the shipped configs, each pinned by `sources.tsv`."""

import csv
import hashlib
import os
import tempfile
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
        url, checksum = f"{mirror.rstrip('/')}/{address}", f"sha256:{source['sha256']}"
        if name in FOLDERS:
            return _download_folder(url, FOLDERS[name], source["sha256"], target)
        return Path(pooch.retrieve(url, checksum, target.name, target.parent))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if "SHA256" in str(error) else type(error).__name__
        raise ValueError(
            f"{name} is absent, and its download failed ({cause}); {advice}"
        ) from error


def _download_folder(url: str, names: list[str], checksum: str, target: Path) -> Path:
    """It appears whole, or not at all."""
    import pooch

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        (folder := Path(scratch, "files")).mkdir()

        def fetch(name: str) -> bytes:
            pooch.HTTPDownloader()(f"{url}/{name}", folder / name, None)
            return (folder / name).read_bytes()

        with ThreadPoolExecutor(8) as pool:
            if hashlib.sha256(b"".join(pool.map(fetch, names))).hexdigest() != checksum:
                raise ValueError("SHA256")
        return folder.rename(target)
