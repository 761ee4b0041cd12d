"""The public data sets of the shipped configs, each pinned by `sources.tsv`."""

import csv
import os
from pathlib import Path

MIRROR_VARIABLE = "LSTM_JAX_MIRROR"
_GITHUB = "https://raw.githubusercontent.com"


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
    if target.is_file():
        return target
    advice = f"fetch {_GITHUB}/{address} and save it as {target}"
    if mirror == "off":
        raise ValueError(f"{name} is absent, and ${MIRROR_VARIABLE} is off; {advice}")
    try:
        url, checksum = f"{mirror.rstrip('/')}/{address}", f"sha256:{source['sha256']}"
        return Path(pooch.retrieve(url, checksum, target.name, target.parent))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if "SHA256" in str(error) else type(error).__name__
        raise ValueError(
            f"{name} is absent, and its download failed ({cause}); {advice}"
        ) from error
