"""Where the kernel has beaten the other backends on a real device. `make test-gpu` records it."""

import functools
import json
from pathlib import Path
from typing import NamedTuple

FILE = Path(__file__).with_name("measured.json")
_NEAR = 2


class Shape(NamedTuple):
    steps: int
    rows: int
    weights: int
    """Those that a step multiplies by inside the loop."""


def knows(device_kind: str | None) -> bool:
    """Whether anything has been measured on this kind of device."""
    return device_kind in _read(FILE)


def is_faster(device_kind: str | None, shape: Shape) -> bool:
    """Whether a shape within a factor of two in every size was measured, and all such won."""

    def is_near(entry: dict[str, float]) -> bool:
        sizes = zip(shape, map(entry.__getitem__, Shape._fields), strict=True)
        return all(max(pair) <= _NEAR * min(pair) for pair in sizes)

    near = [entry["speedup"] for entry in _read(FILE).get(device_kind, ()) if is_near(entry)]
    return bool(near) and min(near) > 1


def record(device_kind: str, speedups: list[tuple[Shape, float]]) -> None:
    """Replaces what was known of this kind of device."""
    entries = [{**shape._asdict(), "speedup": round(speedup, 2)} for shape, speedup in speedups]
    FILE.write_text(json.dumps(_read(FILE) | {device_kind: entries}, indent=1) + "\n", "utf-8")
    _read.cache_clear()


@functools.cache
def _read(path: Path) -> dict[str | None, list[dict[str, float]]]:
    return json.loads(path.read_text("utf-8"))
