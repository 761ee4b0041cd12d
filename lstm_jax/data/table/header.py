"""Finding the header: the first row, under any separator, that has the columns asked for."""

import itertools
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from lstm_jax.data.table.formats import HEAD_ROWS, Grid

_MOST_LISTED = 40


def find_header(path: Path, grids: Iterable[Grid], names: Sequence[str]) -> tuple[Grid, int]:
    """The grid, and the index of its header."""
    wanted, tried = set(map(_key, names)), []
    for grid in grids:
        for index, row in enumerate(grid.head):
            found = wanted & set(map(_key, row))
            if found == wanted:
                return grid, index
            below = itertools.islice(filter(any, grid.head[index + 1 :]), 10)
            alike = sum(len(other) == len(row) for other in below)
            words = sum(any(map(str.isalpha, cell)) for cell in row)
            tried.append(((len(found), words > 1, grid.separator != " ", alike, words), row))
    if not tried:
        raise ValueError(f"{path} has no row that can be read")
    likeliest = max(tried, key=lambda candidate: candidate[0])[1]
    raise _lacking(path, likeliest, names)


def places(
    path: Path, header: Sequence[str], names: Sequence[str], optional: Sequence[str]
) -> dict[str, int]:
    """Where each column is. Letter case counts only between columns that differ by nothing else."""
    by_key: dict[str, list[int]] = {}
    for index, cell in enumerate(header):
        by_key.setdefault(_key(cell), []).append(index)
    if any(_key(name) not in by_key for name in names):
        raise _lacking(path, header, names)
    found: dict[str, int] = {}
    for name in (*names, *optional):
        alike = by_key.get(_key(name), [])
        matches = [index for index in alike if header[index].strip() == name] or alike
        if len(matches) > 1:
            raise ValueError(
                f"{path} has {len(matches)} columns named {name!r}; rename all but one"
            )
        if matches and (name in names or matches[0] not in found.values()):
            found[name] = matches[0]
    if len(set(found.values())) < len(found):
        raise ValueError(
            f"a column of {path} is named twice, in different spellings: {', '.join(found)}"
        )
    return found


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().lstrip("# ").split())


def _lacking(path: Path, header: Sequence[str], names: Sequence[str]) -> ValueError:
    present = [cell.strip()[:40] for cell in header if cell.strip()]
    absent = [name for name in names if _key(name) not in map(_key, header)]
    listed = ", ".join(map(repr, present[:_MOST_LISTED])) + ", ..." * (len(present) > _MOST_LISTED)
    headless = not any(cell[0].isalpha() for cell in present)
    advice = f". It needs a row of column names within its first {HEAD_ROWS}" * headless
    return ValueError(
        f"{path} has no column {' or '.join(map(repr, absent))}; its columns are {listed}{advice}"
    )
