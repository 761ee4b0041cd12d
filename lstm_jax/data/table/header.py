"""Finding the header: the first row, under any separator, that has the columns asked for."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

from lstm_jax.data.table.formats import HEAD_ROWS, Grid
from lstm_jax.data.table.labels import folded
from lstm_jax.data.table.table import option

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
    if not any("".join(row).strip() for _, row in tried):
        raise ValueError(f"{path} is empty, or its first {HEAD_ROWS} rows are")
    raise _lacking(path, max(tried, key=lambda candidate: candidate[0])[1], names)


def places(
    path: Path, header: Sequence[str], names: Sequence[str], optional: Sequence[str]
) -> dict[str, int]:
    """Where each column is. Letter case counts only between columns that differ by nothing else."""
    by_key: dict[str, list[int]] = {}
    for index, cell in enumerate(header):
        by_key.setdefault(_key(cell), []).append(index)
    found: dict[str, int] = {}
    for name in (*names, *optional):
        if not (alike := by_key.get(_key(name), [])) and name in names:
            raise _lacking(path, header, names)
        matches = [index for index in alike if header[index].strip() == name] or alike
        if len(matches) > 1:
            raise ValueError(f"{path} has {len(matches)} columns named {name!r}; keep just one")
        if matches and (name in names or matches[0] not in found.values()):
            found[name] = matches[0]
    if len(set(found.values())) < len(found):
        raise ValueError(f"a column of {path} is named twice, in two spellings: {', '.join(found)}")
    return found


def _key(name: str) -> str:
    return folded(name).lstrip("# ")


def _lacking(path: Path, header: Sequence[str], names: Sequence[str]) -> ValueError:
    present = [cell.strip()[:40] for cell in header if cell.strip()]
    absent = " or ".join(repr(name) for name in names if _key(name) not in map(_key, header))
    listed = ", ".join(map(repr, present[:_MOST_LISTED])) + ", ..." * (len(present) > _MOST_LISTED)
    if not any(cell[0].isalpha() for cell in present):
        listed += f". It needs a row of column names within its first {HEAD_ROWS}"
    if "\0" in "".join(header):
        listed = f"unreadable; set {option('encoding')}, such as to utf-16-le"
    return ValueError(f"{path} has no column {absent}; its columns are {listed}")
