"""Columns of labels: classes, events, and the names of series."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lstm_jax.data.table.table import Table

_CODE = re.compile(r"(?=.*\d)\S*[a-z]\d*[A-Z]\S*")


def labels(table: Table, name: str, required: bool = True, exact: bool = False) -> pd.Categorical:
    """A column, with sorted categories. Only an empty cell is missing: NA may be a region.

    Letter case counts only if they are `exact`, or if it alone parts codes such as aB3 and ab3.
    """
    table.refuse(name, required & (table.cells[name] == ""), "is not allowed here")
    codes, spellings = pd.factorize(table.cells[name])
    alike = spellings[spellings.map(folded).duplicated(keep=False)]
    exact = not table.reading.format_1 and (exact or any(map(_CODE.fullmatch, alike)))
    keys = [(folded(text), "".join(text.split()) * exact) for text in spellings]
    usual: dict[tuple[str, str], object] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        usual.setdefault(keys[code], spellings[code])
    merged = [usual[key] for key in keys]
    if odd := next(((a, b) for a, b in zip(spellings, merged, strict=True) if a != b), None):
        table.note(f"labels in {name!r} such as {odd[0]!r} and {odd[1]!r} are read as one")
    categories = pd.Index([usual[key] for key in sorted(usual) if key[0]])
    return pd.Categorical.from_codes(categories.get_indexer(pd.Index(merged))[codes], categories)


def indices(names: Sequence[str], known: Sequence[str]) -> NDArray[np.int32]:
    """The place of each name among the `known`, or of one unclaimed in another case, or -1."""
    place, claimed = {name: index for index, name in enumerate(known)}, set(names)
    spare = {folded(name): index for name, index in place.items() if name not in claimed}
    return np.array([place.get(name, spare.get(folded(name), -1)) for name in names], np.int32)


def coded(column: pd.Categorical, known: Sequence[str]) -> NDArray[np.int32]:
    """Like `indices`, for each row of a column. A missing label is -1 too."""
    return np.append(indices(list(column.categories), known), np.int32(-1))[column.codes]


def folded(label: str) -> str:
    """What all spellings of a label share."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())
