"""Pairs of texts: a source and its target on each line."""

import re
import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lstm_jax.data.table import Reading
from lstm_jax.data.text import read_text
from lstm_jax.data.tokens import plain

_HEADERS = [("source", "target"), ("src", "tgt"), ("src", "trg"), ("input", "output")]
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_ENTRY = re.compile(r"(\S+?)(?:\(\d+\))?\s+(.*?)(?:\s#.*)?")
_MOST_ABOVE = 100
_Lines = list[tuple[int, str]]


class Pair(NamedTuple):
    """Two `plain` texts, and their line in the file."""

    line: int
    source: str
    target: str


def read_pairs(path: Path, reading: Reading, notes: list[str]) -> list[Pair]:
    """Two tab-separated cells of each line, or the entries of a `.dict` file."""
    text = read_text(path, reading.encoding)
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    is_lexicon = path.suffix.lower() == ".dict"
    pairs = list(_entries(path, lines) if is_lexicon else _cells(path, lines, reading.quotes))
    for pair in pairs:
        if not (pair.source and pair.target):
            raise ValueError(
                f"{path}, line {pair.line}: the {'target' if pair.source else 'source'} is empty"
            )
    if not pairs:
        raise ValueError(f"{path} has no pairs")
    if lines[-1][1].strip().count("\t") > 1:
        first = " as the source and ".join(map(reprlib.repr, pairs[0][1:]))
        notes.append(
            f"{path} has more than two columns: line {pairs[0].line} gives {first} as the target. "
            "A header of source and target chooses the columns"
        )
    return pairs


def _cells(path: Path, lines: _Lines, quotes: bool) -> Iterator[Pair]:
    columns, lines = _below_any_header(lines)
    for number, line in lines:
        if line.count("\t") < max(columns):
            raise ValueError(
                f"{path}, line {number}: {reprlib.repr(line)} has no tab between a source and "
                "its target"
            )
    rows = [(number, [plain(line.split("\t")[i]) for i in columns]) for number, line in lines]
    all_quoted = all(_QUOTED.fullmatch(cell) for _, cells in rows for cell in cells)

    def unquoted(cell: str) -> str:
        # A sentence may itself be a quotation. Spreadsheets quote a cell with a comma or a quote.
        match = _QUOTED.fullmatch(cell)
        if quotes and match and (all_quoted or {",", '"'} & set(match[1])):
            return plain(match[1].replace('""', '"'))
        return cell

    return (Pair(number, *map(unquoted, cells)) for number, cells in rows)


def _below_any_header(lines: _Lines) -> tuple[tuple[int, int], _Lines]:
    """The columns of the source and the target, and the lines that hold them."""
    for index, (_, line) in enumerate(lines[:_MOST_ABOVE]):
        names = [cell.strip().strip('"').lower() for cell in line.split("\t")]
        for source, target in _HEADERS:
            if source in names and target in names:
                return (names.index(source), names.index(target)), lines[index + 1 :]
        if sum(map(bool, names)) > 1:  # Only a title may stand above a header.
            break
    return (0, 1), lines


def _entries(path: Path, lines: _Lines) -> Iterator[Pair]:
    """CMUdict's `word PHONE PHONE # comment`, where `word(2)` is another way to say `word`."""
    for number, line in lines:
        if line.startswith(";;;"):
            continue
        if not (entry := _ENTRY.fullmatch(line.strip())):
            raise ValueError(f"{path}, line {number}: {reprlib.repr(line)} has no pronunciation")
        yield Pair(number, plain(entry[1]), plain(entry[2]))
