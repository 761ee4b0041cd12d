"""Columns of numbers, with either decimal mark and any grouping of thousands."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lstm_jax.data.checks import LARGEST
from lstm_jax.data.table.table import Decimal, Reading, Table, as_tuple, option

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null")
_UNITS = "$€£¥₹%"
_MARKS: dict[Decimal, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_FITS = ["neither", "point", "comma", "either"]
_BATCH_CELLS = 200_000


def numbers(table: Table, name: str) -> NDArray[np.float64]:
    """A column, with NaN where a value is missing."""
    written, old = table.cells[name], table.reading.format_1
    missing = _is_missing(written, table.reading)
    stored = written.index.isin([] if old else table.stored.get(name, [])) & ~missing
    cells = _tidied(written.mask(missing | stored, "0"))
    fits, advice = _fits(cells), f"if it stands for a missing value, add it to {option('missing')}"
    table.refuse(name, fits == "neither", f"is not a number; {advice}")
    decimal = table.reading.decimal or _decimal_mark(table, name, cells, fits)
    table.refuse(name, ~fits.isin([decimal, "either"]), f"is not a number with a decimal {decimal}")
    mark, grouping = _MARKS[decimal]
    plain = cells.str.replace(f"[{grouping} ']", "", regex=True).str.replace(mark, ".")
    values = np.asarray(plain.mask(stored, written).astype("float64[pyarrow]"), float)
    # So that the marker -999 also covers -999.0.
    markers = pd.to_numeric(pd.Series(as_tuple(table.reading.missing)), errors="coerce")
    values = np.where(missing | np.isin(values, markers.to_numpy(float)), np.nan, values)
    table.refuse(name, np.abs(values) > LARGEST, f"is beyond the limit of {LARGEST:g}; {advice}")
    units = [unit for unit in _UNITS if written[~missing].str.contains(unit, regex=False).any()]
    # A bare amount is in the currency of the others, but a bare 0.05 may be 5%.
    if units[1:] or (units == ["%"] and not old):
        unlike = ~written.str.contains(units[0], regex=False) & (np.abs(values) > 0)
        table.refuse(name, unlike, f"is not in {units[0]}, as others are; write them all alike")
    return values


def is_numeric(table: Table, name: str) -> bool:
    """Whether at least half the values are numbers. The rest are then mistakes, not labels."""
    cells = table.cells[name][~_is_missing(table.cells[name], table.reading)]
    return 2 * int((_fits(_tidied(cells)) == "neither").sum()) <= len(cells)


def shown_marks(cells: Iterator[tuple[int, str]], reading: Reading) -> list[Decimal]:
    """Those that a table's columns of numbers show, from each cell's column and text."""
    counts = pd.DataFrame(columns=_FITS, dtype=float)
    while batch := list(itertools.islice(cells, _BATCH_CELLS)):
        texts = pd.Series([text for _, text in batch], [place for place, _ in batch], dtype="str")
        if reading.format_1:  # It let the cells without a unit vote.
            return _commoner(_fits(texts))
        # A rank, such as "1.", shows nothing.
        fits = _fits(_tidied(texts[~_is_missing(texts, reading)]).str.rstrip(".,"))
        counts = counts.add(pd.get_dummies(fits).groupby(level=0).sum(), fill_value=0)
    return [m for m in _MARKS if counts[m][2 * counts["neither"] <= counts.sum(axis=1)].any()]


def _is_missing(cells: pd.Series, reading: Reading) -> NDArray[np.bool_]:
    markers = [marker.strip().lower() for marker in as_tuple(reading.missing)]
    return cells.str.lower().isin([*_MISSING, *markers]).to_numpy()


def _tidied(cells: pd.Series) -> pd.Series:
    """With plain digits and minus signs, and without a unit at either end."""
    if cells.str.fullmatch(r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?").all():
        return cells
    # A raised or circled digit is a footnote or a power, which NFKC would make one more digit.
    cells = cells.str.replace("[²³¹\u2070-\u2089\u2460-\u24ff]", "?", regex=True)
    cells = cells.str.normalize("NFKC").str.replace("[\u2212\u2013]", "-", regex=True)
    cells = cells.str.replace(f"^([-+(]?) ?[{_UNITS}] ?| ?[{_UNITS}]([-)]?)$", r"\1\2", regex=True)
    return cells.str.replace("\u2019", "'").str.replace(r"^\((.*)\)$|^(.+)-$", r"-\1\2", regex=True)


def _fits(cells: pd.Series) -> pd.Series:
    """With which decimal mark each cell is a number, as one of `_FITS`."""
    codes = np.zeros(len(cells), np.int8)
    for decimal, (mark, grouping) in _MARKS.items():
        groups = "|".join(rf"([{character}]\d{{3}})+" for character in grouping + " '")
        grouped = rf"[1-9]\d{{0,2}}({groups})" + r"|[1-9]\d?(,\d\d)+,\d{3}" * (decimal == "point")
        plain = rf"(\d+([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
        # Python's \d also takes the digits of other scripts, which Arrow cannot convert.
        pattern = rf"[-+]?(({grouped})([{mark}]\d*)?|{plain})".replace(r"\d", "[0-9]")
        codes[cells.str.fullmatch(pattern).to_numpy(bool)] += _FITS.index(decimal)
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(_FITS)), cells.index)


def _commoner(fits: pd.Series) -> list[Decimal]:
    lead = (fits == "point").sum() - (fits == "comma").sum()
    return ["point"] if lead > 0 else ["comma"] if lead < 0 else []


def _decimal_mark(table: Table, name: str, cells: pd.Series, fits: pd.Series) -> Decimal:
    """The table's, unless the column can do without: one cell that shows a mark may be a slip."""
    doubtful, old = (fits == "either") & cells.str.contains("[.,]"), table.reading.format_1
    if not doubtful.any() or fits.isin(_MARKS).sum() > (0 if old else 1):
        return "comma" if _commoner(fits) == ["comma"] else "point"
    if len(shown := table.shown_marks()) == 1:
        table.note(f"{name!r} is read with a decimal {shown[0]}, which other cells show")
        return shown[0]
    # Between commas, 1.125 in every row is a program's writing, and 950 or $ beside 1,200 is a
    # spreadsheet's. But most who write 31.12.2024 write a decimal comma.
    text = table.cells[name][~_is_missing(table.cells[name], table.reading)]
    fixed = table.separator in (",", " ") and text.str.fullmatch(r"[-+]?\d+\.\d+%?").all()
    grouped = table.separator == "," and text.str.fullmatch("[^.,]*|.*[$£].*").any()
    usual = fixed or (grouped and not text.str.contains(".", regex=False).any())
    usual &= not shown and not table.cells.iloc[0].str.match(r"\d\d?\.\d\d?\.\d\d").any()
    problem = f"may have a decimal mark, or separate thousands; set {option('decimal')}"
    table.refuse(name, doubtful & (not usual and not old), f"{problem} to point or comma")
    return "point"
