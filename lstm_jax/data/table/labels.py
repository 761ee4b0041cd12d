"""Columns of labels: classes, events, and the names of series."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lstm_jax.data.table.table import Table


def labels(table: Table, name: str, required: bool = True) -> "pd.Categorical[Any]":
    """A column, with sorted categories. Spellings that differ only in letter case are one label.

    Only an empty cell is missing, since NA is a fine name for a region.
    """
    cells = table.cells[name]
    if required:
        table.refuse(name, cells == "", "is not allowed here")
    codes, spellings = pd.factorize(cells)
    usual: dict[str, str] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        usual.setdefault(folded(spellings[code]), spellings[code])
    merged = [usual[folded(spelling)] for spelling in spellings]
    if odd := next(((a, b) for a, b in zip(spellings, merged, strict=True) if a != b), None):
        table.note(f"labels in {name!r} such as {odd[0]!r} and {odd[1]!r} are read as one")
    categories = [usual[key] for key in sorted(usual) if key]
    return pd.Categorical.from_codes(indices(merged, categories)[codes], pd.Index(categories))


def indices(names: Sequence[str], known: Sequence[str]) -> NDArray[np.int32]:
    """The place of each name among the `known`, in any letter case, or -1."""
    place = {folded(name): index for index, name in enumerate(known)}
    return np.array([place.get(folded(name), -1) for name in names], np.int32)


def coded(column: pd.Categorical, known: Sequence[str]) -> NDArray[np.int32]:
    """Like `indices`, for each row of a column. A missing label is -1 too."""
    return np.append(indices(list(column.categories), known), np.int32(-1))[column.codes]


def folded(label: str) -> str:
    """What all spellings of a label share."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())
