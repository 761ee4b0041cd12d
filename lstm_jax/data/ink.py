"""Pen strokes, from a table of points or a UNIPEN file."""

import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lstm_jax.data.checks import LARGEST, check_size
from lstm_jax.data.table import Reading, labels, numbers, read_table
from lstm_jax.data.text import MAX_TEXT_BYTES, read_stream, read_text
from lstm_jax.data.tokens import plain

_UNIPEN_SUFFIXES = (".z", ".dat", ".unipen")
_SEGMENT = re.compile(r'\s*\S+\s+(\d{1,9})(?:-(\d{1,9}))?(?:\s+[^\s"]+)?(?:\s+"(.*)")?\s*')


class Ink(NamedTuple):
    """One piece of writing: its `place` in the file, and strokes of points `(x, y)`."""

    place: str
    strokes: list[np.ndarray]
    text: str


def read_ink(path: Path, reading: Reading, text: str | None, notes: list[str]) -> list[Ink]:
    """`text` names a table's column of transcripts. Without it, none are needed."""
    if path.suffix.lower() not in _UNIPEN_SUFFIXES:
        return list(_from_table(path, reading, text, notes))
    content = (_uncompressed if path.suffix.lower() == ".z" else read_text)(path, reading.encoding)
    if not (inks := list(_from_unipen(path, content))):
        raise ValueError(f"{path} is not a UNIPEN file: it has no .SEGMENT")
    return inks


def _from_table(path: Path, reading: Reading, text: str | None, notes: list[str]) -> Iterator[Ink]:
    table = read_table(path, ["stroke", "sample", "x", "y", *filter(None, [text])], reading)
    points = np.stack([numbers(table, name) for name in "xy"], 1)
    for name, values in zip("xy", points.T, strict=True):
        table.refuse(name, np.isnan(values), "is no coordinate")
    samples, strokes = (pd.factorize(labels(table, name))[0] for name in ("sample", "stroke"))
    texts = table.cells[text].to_numpy() if text else np.full(len(points), "")
    notes += table.notes
    order = np.argsort(samples, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(samples[order])) + 1):
        place = f"{path}, row {table.cells.index[rows[0]]}"
        if len(written := sorted(set(map(plain, set(texts[rows]))) - {""})) > 1:
            raise ValueError(f"{place}: one sample has the texts {written[0]!r} and {written[1]!r}")
        lifts = np.flatnonzero(np.diff(strokes[rows])) + 1
        yield Ink(place, np.split(points[rows], lifts), "".join(written))


def _from_unipen(path: Path, content: str) -> Iterator[Ink]:
    """A segment names a range of components: the .PEN_DOWN and .PEN_UP blocks that have points."""
    components: list[np.ndarray | None] = []
    segments, columns, line = [], [0, 1], 1
    for block in re.split(r"^(?=\.[A-Z])", content, flags=re.MULTILINE):
        place, line = f"{path}, line {line}", line + block.count("\n")
        keyword, body = [*block.split(maxsplit=1), "", ""][:2]
        try:
            if keyword == ".COORD":
                columns = [body.split().index(axis) for axis in "XY"]
            elif keyword == ".PEN_DOWN" and body:
                with warnings.catch_warnings(action="ignore"):  # Of a block of comments alone.
                    components.append(np.loadtxt(body.splitlines(), usecols=columns, ndmin=2))
            elif keyword == ".PEN_UP" and body:
                components.append(None)
            elif keyword == ".SEGMENT":
                segments.append((place, _SEGMENT.fullmatch(body)))
        except ValueError as error:
            raise ValueError(f"{place}: cannot read this {keyword}: {error}") from error
    used: set[int] = set()
    for place, segment in segments:
        if segment is None:
            raise ValueError(f'{place}: expected a segment such as .SEGMENT WORD 3-5 OK "text"')
        first, last = int(segment[1]), int(segment[2] or segment[1])
        strokes = [stroke for stroke in components[first : last + 1] if stroke is not None]
        sound = all(stroke.size and np.abs(stroke).max() <= LARGEST for stroke in strokes)
        if last >= len(components) or not strokes or not sound:
            raise ValueError(f"{place}: the segment's strokes are missing or damaged")
        if not used.isdisjoint(range(first, last + 1)):
            raise ValueError(
                f"{place}: this segment shares strokes with another; keep one set and one level of "
                "segments, such as WORD"
            )
        used.update(range(first, last + 1))
        yield Ink(place, strokes, segment[3] or "")


class _Limited(io.BytesIO):
    def write(self, piece: Any) -> int:
        check_size("it", self.tell(), MAX_TEXT_BYTES, "holds more")
        return super().write(piece)


def _uncompressed(path: Path, encoding: str) -> str:
    import ncompress  # type: ignore[import-untyped]

    with path.open("rb") as file, _Limited() as content:
        try:
            ncompress.decompress(file, content)
        except ValueError as error:
            raise ValueError(f"cannot uncompress {path}: {error}") from error
        content.seek(0)
        return read_stream(content, str(path), encoding)
