"""Columns of numbers, with either decimal mark and any grouping of thousands."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lstm_jax.data.checks import LARGEST
from lstm_jax.data.table.table import Decimal, Table, as_tuple, option

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null")
_TIDY = r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?"
_UNITS = "$€£¥₹%"
_MARKS: dict[Decimal, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}


def numbers(table: Table, name: str) -> NDArray[np.float64]:
    """A column, with NaN where a value is missing."""
    cells = table.cells[name]
    missing = is_missing(table, name)
    cells = _tidied(cells.mask(missing, "0"))
    decimal = table.reading.decimal or _decimal_mark(table, name, cells)
    advice = f"if it stands for a missing value, add it to {option('missing')}"
    either = _fits(cells, "point") | _fits(cells, "comma")
    table.refuse(name, ~either, f"is not a number; {advice}")
    table.refuse(name, ~_fits(cells, decimal), f"is not a number with a decimal {decimal}")
    mark, grouping = _MARKS[decimal]
    plain = cells.str.replace(f"[{grouping} ']", "", regex=True).str.replace(mark, ".")
    values = np.asarray(plain.astype("float64[pyarrow]"), np.float64)
    # So that the marker -999 also covers -999.0.
    markers = pd.to_numeric(pd.Series(as_tuple(table.reading.missing)), errors="coerce")
    values = np.where(missing | np.isin(values, markers.to_numpy(float)), np.nan, values)
    table.refuse(name, np.abs(values) > LARGEST, f"is beyond the limit of {LARGEST:g}; {advice}")
    return values


def is_numeric(table: Table, name: str) -> bool:
    """Whether at least half the values are numbers. The rest are then mistakes, not labels."""
    cells = _tidied(table.cells[name][~is_missing(table, name)])
    return 2 * int((_fits(cells, "point") | _fits(cells, "comma")).sum()) >= len(cells)


def is_missing(table: Table, name: str) -> NDArray[np.bool_]:
    """Which cells of a column hold no value."""
    markers = [marker.strip().lower() for marker in as_tuple(table.reading.missing)]
    return table.cells[name].str.lower().isin([*_MISSING, *markers]).to_numpy()


def _tidied(cells: pd.Series) -> pd.Series:
    """With plain digits and minus signs, and without a unit that the whole column shares."""
    if cells.str.fullmatch(_TIDY).all():
        return cells
    cells = cells.str.normalize("NFKC").str.replace("\u2212", "-").str.replace("\u2019", "'")
    units = [unit for unit in _UNITS if cells.str.contains(unit, regex=False).any()]
    if len(units) == 1:
        cells = cells.str.replace(f" ?[{units[0]}] ?", "", regex=True)
    cells = cells.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    return cells.str.replace(r"^(.+)-$", r"-\1", regex=True)


def _fits(cells: pd.Series, decimal: Decimal) -> NDArray[np.bool_]:
    mark, grouping = (f"[{character}]" for character in _MARKS[decimal])
    thousands = rf"[1-9]\d{{0,2}}(({grouping}|[ '])\d{{3}})+"
    lakhs = r"[1-9]\d?(,\d\d)+,\d{3}|" * (decimal == "point")
    pattern = rf"[-+]?(({lakhs}{thousands}|\d+)({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?"
    # Python's \d also takes the digits of other scripts, which Arrow cannot convert.
    return cells.str.fullmatch(pattern.replace(r"\d", "[0-9]")).to_numpy(bool)


def _shown_mark(cells: pd.Series) -> Decimal | None:
    points, commas = _fits(cells, "point").sum(), _fits(cells, "comma").sum()
    return None if points == commas else "point" if points > commas else "comma"


def _decimal_mark(table: Table, name: str, cells: pd.Series) -> Decimal:
    """By the column, or else by the file's other columns, or else by its separator."""
    marked = cells.str.contains("[.,]") & _fits(cells, "point")
    if shown := _shown_mark(cells) or (None if marked.any() else "point"):
        return shown
    if shown := _shown_mark(table.sample):
        table.note(f"{name!r} is read with a decimal {shown}, as the other columns are")
        return shown
    commas = cells.str.contains(",").any()
    if table.separator == "," or (table.separator in (None, " ") and not commas):
        if commas:
            table.note(f"commas in {name!r} are read as separating thousands")
    else:
        advice = f"set {option('decimal')} to point or comma"
        table.refuse(name, marked, f"may have a decimal mark, or separate thousands; {advice}")
    return "point"
