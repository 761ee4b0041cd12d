"""The time of each row, from one column or several: moments, or plain numbers such as years."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lstm_jax.data.table.dates import MONTHS, WEEKDAYS, Moments, dates
from lstm_jax.data.table.numbers import is_numeric, numbers
from lstm_jax.data.table.reader import read_table
from lstm_jax.data.table.stamps import Stamps, Times
from lstm_jax.data.table.table import Reading, Table, option

WEEKS_IN_DIGITS = "%G%V"
_CLOCK_NAMES = ("hour", "hr", "time")
_ZONE = r" ?(z|utc|gmt|[-+]\d\d(?::?\d\d)?)"
_CLOCK = rf"(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)?(?:{_ZONE})?"
_DOTTED_CLOCK = r"(\d\d?)\.(\d\d)\.(\d\d)"
_ISO = r"\d{4}-\d\d-\d\d([t ]\d\d:\d\d(:\d\d(\.\d+)?)?)?"
_YEAR, _MONTH = r"(1[89]|2[01])\d\d", "(0[1-9]|1[0-2])"
_DATE_IN_DIGITS = rf"{_YEAR}{_MONTH}([0-3]\d)?|{_YEAR}\.{_MONTH}|{_MONTH}\.{_YEAR}"
_WEEK_IN_DIGITS = rf"{_YEAR}([0-4]\d|5[0-3])"
_TIME_LIKE = rf"([\d\W]|{MONTHS}|{WEEKDAYS}|[ap]m|utc|gmt|st|nd|rd|th|[tzqwme])+"
_NO_TIME = r"(utc|gmt|[^\w+-.(]).*|\d{4} ?[-\u2013] ?\d{4}"
_MOMENT_IN_DIGITS = rf"{_YEAR}{_MONTH}[0-3]\d[0-2]\d([0-5]\d){{0,2}}"
_SPAN = r"(\d\d?:\d\d) ?[-\u2013] ?\d\d?:\d\d"
_PERIODS = {
    r"\d{4}([- ]?w)\d\d?": r"%G\1%V",
    r"\d{4}([- ]?q)\d": r"%Y\1%q",
    r"(q)\d([- ])\d{4}": r"\1%q\2%Y",
    r"\d{4}(-?|m)\d\d": r"%Y\1%m",
}
# What a workbook's time of 24:00 comes as: a duration, or the first day of either of its epochs.
_END_OF_DAY = r"1 day, 0:00:00|(?:1900-01-01|1904-01-02)t00:00:00"
_SERIAL_DAYS = 20_000, 60_000  # From 1954 to 2064.
_UNIX_SECONDS = 1e9, 2.2e9  # From 2001 to 2039.


def read_timed_table(
    path: Path,
    time: Sequence[str],
    names: Sequence[str],
    reading: Reading,
    optional: Sequence[str] = (),
) -> tuple[Table, Stamps]:
    """Like `read_table`, with the time of each row.

    `time` is a date and then any hour, minute and second, or it starts with year, month and day.
    """
    spare = _CLOCK_NAMES if len(time) == 1 else ()
    columns = (*time, *names), reading, (*optional, *spare)
    table = read_table(path, *columns, _is_time_like, (*time, *spare))
    if len(time) > 1:
        return table, _assembled(table, time)
    stamps = _column(table, time[0])
    clock = next((n for n in spare if n in table.cells and n not in (*time, *names, *optional)), "")
    if clock and stamps.times.dtype.kind == "M" and _needs_clock(table, stamps.times, clock):
        table.note(f"the time of day is read from the column {clock!r}")
        stamps = _with_time_of_day(stamps, table, [clock])
    return table, stamps


def _is_time_like(cells: pd.Series) -> pd.Series:
    cells = cells.str.lower()
    alike = cells.str.fullmatch(_TIME_LIKE) & cells.str.contains(r"\d")
    return alike & ~cells.str.fullmatch(_NO_TIME)


def _needs_clock(table: Table, times: Moments, clock: str) -> bool:
    days = times.astype("datetime64[D]")
    is_clock = _clock_cells(table, clock).str.fullmatch(rf"[01]?\d|2[0-4]|{_CLOCK}").all()
    return bool(is_clock and (days == times).all() and len(np.unique(days)) < len(days))


def _clock_cells(table: Table, name: str) -> pd.Series:
    return table.cells[name].str.lower().str.replace(f"^(?:{_END_OF_DAY})$", "24:00", regex=True)


def _column(table: Table, name: str) -> Stamps:
    cells = table.cells[name].str.lower()
    table.refuse(name, cells == "", "is not a time")
    cells = cells.str.replace(rf"(\d[t ]){_DOTTED_CLOCK}$", r"\1\2:\3:\4", regex=True)
    if _spans_years(cells):
        table.note(f"{cells.iloc[0]!r} and the like are read as the years in which they start")
        return Stamps(cells.str[:4].to_numpy(float))
    if cells.str.fullmatch(_ISO).all():  # The usual case, many times faster.
        moments = pd.to_datetime(table.cells[name], format="ISO8601", errors="coerce")
        if moments.notna().all():
            return Stamps(moments.to_numpy("datetime64[us]"))
    if _are_weeks(table, cells):
        return _weeks(table, name, cells)
    spelt_as_dates = table.reading.dates != "number" and cells.str.fullmatch(_DATE_IN_DIGITS).all()
    if table.reading.dates != "number" and cells.str.fullmatch(_MOMENT_IN_DIGITS).all():
        digits = cells.str.ljust(14, "0")
        cells = digits.str.replace(r"(.{8})(..)(..)(..)", r"\1 \2:\3:\4", regex=True)
    elif is_numeric(table, name) and not spelt_as_dates:
        return Stamps(_counted(table, name))
    if cells.str.fullmatch(_CLOCK).all():
        table.refuse(name, True, "has no date; give the column of dates first, and then this one")
    days = cells.str.replace(rf"[t ,]+{_CLOCK}$", "", regex=True)
    clocks = cells.str.replace(rf"^.*?(?:[t ,]+({_CLOCK}))?$", r"\1", regex=True)
    midnights = Stamps(dates(table, name, days), spelling=_period(table.cells[name]))
    return _with_clock(midnights, table, name, clocks.replace("", "0:00"))


def _period(cells: pd.Series) -> str | None:
    """The format of weeks, months or quarters, which have no day to be written with."""
    for pattern, spelling in _PERIODS.items():
        if cells.str.fullmatch(pattern, case=False).all():
            return re.sub(pattern, spelling, cells.iloc[-1], flags=re.IGNORECASE)
    return None


def _are_weeks(table: Table, cells: pd.Series) -> bool:
    """Whether they are as 202452. Up to 202412 they are months, unless the reading says so."""
    kind = table.reading.dates
    if kind == "number" or table.reading.format_1 or not cells.str.fullmatch(_WEEK_IN_DIGITS).all():
        return False
    return kind == "weeks" or bool((cells.str[4:] > "12").any())


def _weeks(table: Table, name: str, cells: pd.Series) -> Stamps:
    advice = f"if it is a plain number, set {option('dates')} to number"
    # The 4th of January is always in the first week.
    fourths = (cells.str[:4] + "-01-04").to_numpy("datetime64[D]")
    weeks = cells.str[4:].to_numpy(int)
    mondays = np.busday_offset(fourths, weeks - 1, "backward", "Mon").astype("datetime64[us]")
    strays = pd.DatetimeIndex(mondays).isocalendar().week.to_numpy(int) != weeks
    table.refuse(name, strays, f"is not an ISO week of that year; {advice}")
    if table.reading.dates != "weeks":
        table.note(f"{cells.iloc[-1]} is read as a year and its ISO week; {advice}")
    return Stamps(mondays, spelling=WEEKS_IN_DIGITS)


def _spans_years(cells: pd.Series) -> bool:
    """Whether they are as 2000/01, 2001/02 and so on, which would also pass for months."""
    if cells.nunique() < 2 or not cells.str.fullmatch(rf"{_YEAR}[/-](\d\d){{1,2}}").all():
        return False
    return bool(((cells.str[:4].astype(int) + 1) % 100 == cells.str[-2:].astype(int)).all())


def _counted(table: Table, name: str) -> Times:
    values, kind = numbers(table, name), table.reading.dates
    table.refuse(name, np.isnan(values), "is not a time")
    if kind == "number":
        return values
    if kind == "serial":
        table.refuse(name, (values < 61) | (values > 1e6), "is not a spreadsheet's day")
        return np.datetime64("1899-12-30") + _seconds(np.round(values * 86_400))
    if _within(values, _SERIAL_DAYS):
        advice = f"set {option('dates')} to serial or number"
        table.refuse(name, True, f"may be a spreadsheet's date, or a plain number; {advice}")
    for per_second in (1, 1e3, 1e6, 1e9):
        if _within(values / per_second, _UNIX_SECONDS):
            table.note(
                f"{name!r} is read as Unix time; if it is not, set {option('dates')} to number"
            )
            return np.datetime64("1970-01-01") + _seconds(values / per_second)
    return values


def _assembled(table: Table, names: Sequence[str]) -> Stamps:
    if table.cells[names[0]].str.fullmatch(r"\d{4}").mean() > 0.5:
        parts = [table.cells[n].str.replace(r"\.0*$", "", regex=True) for n in names[:3]]
        if len(parts) == 2 and _are_quarters(names[1], *parts):
            table.note(f"{names[1]!r} is read as the quarter")
            parts[1] = "q" + parts[1]
        elif len(parts) == 2 and names[1].lower() == "week":
            parts[1] = "w" + parts[1].str.lower().str.removeprefix("w")
        name, joined = ", ".join(names[:3]), functools.reduce(lambda a, b: a + "-" + b, parts)
        whole = table._replace(cells=joined.to_frame(name))
        spelling = None if len(parts) == 3 else _period(joined.str.upper())
        days = Stamps(dates(whole, name, whole.cells[name]), spelling=spelling)
        return _with_time_of_day(days, table, names[3:]) if names[3:] else days
    days = _column(table, names[0])
    table.refuse(names[0], days.times.dtype.kind != "M", "is neither a date nor a year")
    return _with_time_of_day(days, table, names[1:])


def _are_quarters(name: str, years: pd.Series, parts: pd.Series) -> bool:
    is_named = name.lower().startswith("q")
    return bool(parts.str.fullmatch("[1-4]").all()) and (is_named or years.nunique() > 1)


def _with_time_of_day(stamps: Stamps, table: Table, names: Sequence[str]) -> Stamps:
    if len(names) > 3:
        raise ValueError(f"nothing can follow the seconds of a time; got {names[3]!r}")
    for name, seconds, most in zip(names, (3600, 60, 1), (24, 60, 60), strict=False):
        cells = _clock_cells(table, name)
        # 07.30 is half past seven, while 7.25 and 7.50 are fractions of an hour.
        if (
            cells.str.fullmatch(r"\d\d?\.[0-5]\d").all()
            and not cells.str.endswith(("25", "50", "00")).all()
        ):
            stamps = _with_clock(stamps, table, name, cells.str.replace(".", ":"))
        elif is_numeric(table, name):
            values = numbers(table, name)
            table.refuse(name, ~((values >= 0) & (values <= most)), f"is not from 0 to {most}")
            stamps = stamps._replace(times=stamps.times + _seconds(values * seconds))
        else:
            stamps = _with_clock(stamps, table, name, cells)
    return stamps._replace(spelling=None)


def _with_clock(days: Stamps, table: Table, name: str, cells: pd.Series) -> Stamps:
    """The days at those times of day, with the offsets of any zones."""
    codes, spellings = pd.factorize(cells)
    texts = pd.Series(spellings).str.replace(f"^{_DOTTED_CLOCK}$", r"\1:\2:\3", regex=True)
    # The ends of spans such as 07:00-08:00 differ, where a zone would change only for summer.
    if texts.str.fullmatch(_SPAN).all() and texts.str[-5:].nunique() > 2:
        texts = texts.str.replace(_SPAN, r"\1", regex=True)
    parts = texts.str.extract(f"^{_CLOCK}$")
    hour, minute, second = (parts[i].str.replace(",", ".").astype(float) for i in range(3))
    valid = (hour <= np.where(parts[3].isna(), 24, 12)) & (minute < 60) & ~(second >= 61)
    table.refuse(name, ~valid.to_numpy()[codes], "is not a time of day")
    hour = hour.where(parts[3].isna(), hour % 12 + 12 * (parts[3] == "pm"))
    zones = {zone: _offset(zone) for zone in parts[4].dropna().unique()}
    if any(zones.values()):
        table.refuse(name, parts[4].isna().to_numpy()[codes], "has no time zone, unlike others")
    if zones:
        days = days._replace(offsets=_seconds(parts[4].map(zones).fillna(0).to_numpy(float))[codes])
    seconds = 3600 * hour + 60 * minute + second.fillna(0)
    return days._replace(times=days.times + _seconds(seconds.to_numpy(float))[codes])


def _offset(zone: str) -> int:
    if zone[0].isalpha():
        return 0
    return int(f"{zone[0]}1") * (3600 * int(zone[1:3]) + 60 * int(zone[3:].lstrip(":") or 0))


def _seconds(seconds: NDArray[np.floating]) -> NDArray[np.timedelta64]:
    return np.round(seconds * 1e6).astype("timedelta64[us]")


def _within(values: NDArray[np.float64], bounds: tuple[float, float]) -> bool:
    return bool(bounds[0] <= values.min() and values.max() <= bounds[1])
