"""Dates in any usual spelling. Where two readings fit, the one that makes a time series wins."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lstm_jax.data.table.table import Table, option

Moments = NDArray[np.datetime64]

MONTHS = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
WEEKDAYS = "(mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_UNAMBIGUOUS = (
    *("%Y-%m-%d", "%Y-%m", "%m-%Y", "%G-w%V-%u"),
    *("%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%b-%Y", "%Y-%b", "%d-%b-%y", "%b-%d-%y"),
    *("%b-%y", "%y-%b"),
)
_BY_ORDER = {
    "day-first": ("%d-%m-%Y", "%d-%m-%y"),
    "month-first": ("%m-%d-%Y", "%m-%d-%y", "%m-%y"),
    "year-first": ("%y-%m-%d", "%y-%m"),
}
_LAST_SHORT_YEAR = 2039
# Months differ in length by a tenth.
_EVEN = 1.2


def dates(table: Table, name: str, cells: pd.Series) -> Moments:
    """The midnight of each of `cells`, which stand for the column `name`."""
    codes, spellings = pd.factorize(cells)
    texts = pd.Series([_canonical(spelling) for spelling in spellings], dtype="str")
    chosen = table.reading.dates
    orders = {order: forms for order, forms in _BY_ORDER.items() if chosen in (None, order)}
    readings = {order: _parsed(texts, _UNAMBIGUOUS + forms) for order, forms in orders.items()}
    readings = readings or {"": _parsed(texts, _UNAMBIGUOUS)}
    best = min(readings, key=lambda order: np.isnat(readings[order]).sum())
    like = f"a {chosen} date" if chosen in _BY_ORDER else "a date like the others"
    unread = np.isnat(readings[best])
    table.refuse(name, unread[codes], f"is not {'a date' if unread.all() else like}")
    whole = {order: days for order, days in readings.items() if not np.isnat(days).any()}
    rivals = [order for order in whole if (whole[order] != whole[best]).any()]
    if rivals:
        fitting = [order for order in whole if _even(whole[order])]
        fitting = fitting or [order for order in whole if _in_order(whole[order])]
        advice = f"set {option('dates')} to {' or '.join(whole)}"
        if len(fitting) != 1:
            differs = (whole[rivals[0]] != whole[best])[codes]
            table.refuse(name, differs, f"is ambiguous as a date; {advice}")
        best = fitting[0]
        table.note(
            f"dates are read {best}, which alone makes a regular series; to be sure, {advice}"
        )
    if chosen is None and _may_lack_years(texts, readings[best]):
        advice = f"if that is its year, set {option('dates')} to month-first or year-first"
        table.refuse(name, True, f"seems to be a month and a day, with no year; {advice}")
    return readings[best][codes]


def _may_lack_years(texts: pd.Series, days: Moments) -> bool:
    """Whether dates such as Jan 01, Jan 02 and so on were taken for one month of many years."""
    if len(texts) < 2 or not texts.str.fullmatch(r"([a-z]{3}|[0-3]?\d)-([a-z]{3}|[0-3]?\d)").all():
        return False
    return bool(np.median(np.abs(np.diff(days))) >= np.timedelta64(365, "D"))


def _canonical(spelling: str) -> str:
    """In lower case, with hyphens between the parts, and quarters as their first months."""
    text = re.sub(rf"\b{WEEKDAYS}|(?<=\d)(st|nd|rd|th)\b", "", spelling.casefold())
    text = "-".join(re.findall(r"[qw]\d+|\d+|[^\W\d_]+", re.sub(MONTHS, r"\1", text)))
    text = re.sub(r"^(\d{4})-m-", r"\1-", text)
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)?$", lambda m: "-".join(filter(None, m.groups())), text)
    text = re.sub(r"\bq([1-4])\b", lambda match: str(3 * int(match[1]) - 2), text)
    return re.sub(r"(w\d\d?)$", r"\1-1", text)


def _parsed(texts: pd.Series, forms: tuple[str, ...]) -> Moments:
    """Each by the first form that fits it, or NaT."""
    days = np.full(len(texts), "NaT", "datetime64[us]")
    for form in forms:
        rest = np.isnat(days)
        found = pd.to_datetime(texts[rest], format=form, errors="coerce")
        if "%y" in form:
            found = found.mask(found.dt.year > _LAST_SHORT_YEAR, found - pd.DateOffset(years=100))
        days[rest] = found.to_numpy("datetime64[us]")
    return days


def _even(days: Moments) -> bool:
    gaps = np.diff(np.unique(days)).astype(np.int64)
    return not gaps.size or gaps.max() <= _EVEN * gaps.min()


def _in_order(days: Moments) -> bool:
    gaps = np.diff(days).astype(np.int64)
    return bool((gaps >= 0).all() or (gaps <= 0).all())
