"""One table, saved in every way that people save it."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lstm_jax.data.series import (
    Columns,
    read_series,
    with_empty_rows,
    without_gaps,
    without_repeats,
)
from lstm_jax.data.table import Reading

DAYS = [datetime.datetime(2021, 12, 27) + datetime.timedelta(days) for days in range(20)]
VALUES = [1234.5 - 137.25 * row for row in range(20)]


def csv(separator=",", date="%Y-%m-%d", number=str, header=("date", "sales", "note"), days=DAYS):
    rows = [(day.strftime(date), number(v), "a") for day, v in zip(days, VALUES, strict=False)]
    return "".join(separator.join(row) + "\n" for row in [header, *rows])


def european(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.fixture
def read(tmp_path):
    def read(content, time=("date",), name="table.csv", id=None, **options):
        if content is not None:
            content = content.encode() if isinstance(content, str) else content
            (tmp_path / name).write_bytes(content)
        return read_series(tmp_path / name, Columns(time, id, ["sales"]), Reading(**options))

    return read


def assert_clean(series, days=DAYS):
    assert series.times.tolist() == days
    assert series.values["sales"].tolist() == VALUES[: len(days)]


HEADER, *ROWS = csv().splitlines(keepends=True)
SPELLINGS = {
    "semicolons": csv(";"),
    "tabs": csv("\t"),
    "spaces": csv("   "),
    "decimal commas": csv(";", number=european),
    "quoted decimal commas": csv(number=lambda value: f'"{european(value)}"'),
    "thousands": csv(number=lambda value: f'"{value:,.2f}"'),
    "spaced thousands": csv(";", number=lambda value: european(value).replace(".", "\u202f")),
    "currency": csv(";", number=lambda value: f"{european(value)} €"),
    "byte-order mark": "\ufeff" + csv(),
    "Windows": csv().replace("\n", "\r\n"),
    "quotes": '"' + csv('","').replace("\n", '"\n"')[:-1],
    "day first": csv(date="%d/%m/%Y"),
    "month first": csv(date="%m/%d/%Y"),
    "dots and short years": csv(date="%d.%m.%y"),
    "month names": csv(";", date="%B %d, %Y"),
    "digits only": csv(date="%Y%m%d"),
    "midnight": csv(date="%d/%m/%Y 12:00 AM"),
    "newest first": HEADER + "".join(ROWS[::-1]),
    "title": "Sales by date, 2022\n\n" + csv(),
    "units": HEADER + "day,EUR,\n" + "".join(ROWS),
    "footer": csv() + "Total,999,\n\nSource: the shop\n",
    "a zone among the units": HEADER + "UTC+1,EUR,\n" + "".join(ROWS),
    "footers with years": csv() + "2021-2022,999,\n© 2022\n",
    "empty rows": csv().replace("\n", "\n,,\n\n"),
    "empty columns": "".join(f",{line.strip()},,\n" for line in (HEADER, *ROWS)),
    "names": csv(header=(" DATE", "Sales ", "note")),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_is_the_clean_table(read, spelling):
    assert_clean(read(SPELLINGS[spelling]))


def test_workbooks_and_parquet(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("figures")
    for row in [["Sales"], [], ["Date", "Sales"], *zip(DAYS, VALUES, strict=True)]:
        sheet.append(row)
    book.save(tmp_path / "table.xlsx")
    assert_clean(read(None, name="table.xlsx"))
    pd.DataFrame({"sales": VALUES}, pd.Index(DAYS, name="date")).to_parquet(tmp_path / "t.parquet")
    assert_clean(read(None, name="t.parquet"))
    for name in ("bad.xlsx", "bad.parquet"):
        with pytest.raises(ValueError, match="is damaged"):
            read(csv(), name=name)


def test_times_in_several_columns(read):
    hours = [DAYS[0] + datetime.timedelta(hours=6 * step) for step in range(20)]
    apart = csv(date="%d.%m.%Y,%H", header=("date", "hour", "sales", "note"), days=hours)
    assert_clean(read(apart, ("date", "hour")), hours)
    assert_clean(read(apart), hours)
    parts = csv(date="%Y,%m,%d,%H:%M", header=("y", "m", "d", "at", "sales", "note"), days=hours)
    assert_clean(read(parts, ("y", "m", "d", "at")), hours)
    for digits in ("%Y%m%d%H", "%Y%m%d%H%M"):
        assert_clean(read(csv(date=digits, days=hours)), hours)
    for clock in ("%H:00-%H:59", "%H.%M"):
        times = [hour.replace(minute=30 * ("." in clock)) for hour in hours]
        apart = csv(date=f"%F,{clock}", header=("date", "hour", "sales", "note"), days=times)
        assert_clean(read(apart, ("date", "hour")), times)
    zoned = read(csv(date="%Y-%m-%dT%H:%M:%S-06:00", days=hours))
    assert zoned.times.tolist() == hours and zoned.stamps.instants.tolist()[:-1] == hours[1:]


@pytest.mark.parametrize(
    "date", ["%Y-%m", "%m/%Y", "%b %Y", "%b-%y", "%y-%b", "%m/%y", "%Y%m", "%d/%m/%Y", "%m/%d/%Y"]
)
def test_months(read, date):
    months = list(pd.date_range("2020-03", periods=20, freq="MS").to_pydatetime())
    series = read(csv(date=date, days=months))
    assert_clean(series, months)
    assert str(series.step()) == "1 month" and series.step().season == 12


def test_years_with_quarters_weeks_or_the_next_year(read):
    rows = "".join(f"{2000 + n // 4},{n % 4 + 1},{n}\n" for n in range(8))
    quarters = read(f"year,part,sales\n{rows}", ("year", "part")).times
    assert quarters.tolist() == list(pd.date_range("2000", periods=8, freq="QS"))
    weeks = read("year,week,sales\n2020,53,1\n2021,1,2\n", ("year", "week")).times
    assert weeks.tolist() == list(pd.to_datetime(["2020-12-28", "2021-01-04"]))
    assert read("date,sales\n2000/01,1\n2001/02,2\n").times.tolist() == [2000, 2001]


@pytest.mark.parametrize("step", ["ME", "BME", pd.DateOffset(months=1), "30D"])
def test_rows_are_added_on_the_day_that_the_series_keeps_to(read, step):
    times = pd.date_range("2019-07-28", periods=30, freq=step)
    series = read(csv(days=times[:20]))
    extended = with_empty_rows(series, series.step(), 10 * (np.arange(20) == 19))
    assert extended.times.tolist() == list(times)


@pytest.mark.parametrize("step", ["ME", "MS", "QS", "YS", "B", "W", "15min"])
def test_a_step_continues_the_calendar(read, step):
    times = pd.date_range("2019-12-25", periods=30, freq=step)
    series = read(csv(date="%Y-%m-%d %H:%M", days=times[:20]))
    later = series.step().after(series.times[-1:].repeat(10), np.arange(1, 11))
    assert later.tolist() == list(times[20:])


@pytest.mark.parametrize(
    ("content", "message", "option", "times", "values"),
    [
        (
            "date,sales\n01/02/2020,1\n03/04/2020,2\n",
            "row 2.*ambiguous.*--dates",
            {"dates": "day-first"},
            ["2020-02-01", "2020-04-03"],
            [1, 2],
        ),
        (
            "date;sales\n2020-01-01;1.234\n2020-01-02;5.678\n",
            "row 2.*--decimal",
            {"decimal": "comma"},
            ["2020-01-01", "2020-01-02"],
            [1234, 5678],
        ),
        (
            "date;sales\n01.2015;950\n02.2015;1.953\n",
            "row 3.*--decimal",
            {"decimal": "comma"},
            ["2015-01-01", "2015-02-01"],
            [950, 1953],
        ),
        (
            "date,sales\nJan 01,1\nJan 02,2\n",
            "no year.*--dates",
            {"dates": "month-first"},
            ["2001-01-01", "2002-01-01"],
            [1, 2],
        ),
        ("date,sales\n44197,1\n", "--dates", {"dates": "serial"}, ["2021-01-01"], [1]),
        (
            "date,sales\n2020-01-01,1\n2020-01-02,--\n",
            "row 3, column 'sales': '--'.*--missing",
            {"missing": "--"},
            ["2020-01-01", "2020-01-02"],
            [1, np.nan],
        ),
        (
            "date,sales,café\n2020-01-01,1,é\n".encode("cp1252"),
            "--encoding",
            {"encoding": "cp1252"},
            ["2020-01-01"],
            [1],
        ),
    ],
)
def test_an_ambiguity_names_the_option_that_settles_it(
    read, content, message, option, times, values
):
    with pytest.raises(ValueError, match=message):
        read(content)
    series = read(content, **option)
    np.testing.assert_array_equal(series.times, np.array(times, "datetime64[us]"))
    np.testing.assert_array_equal(series.values["sales"], values)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (csv(header=("date", "price", "note")), "no column 'sales'.*'date', 'price', 'note'"),
        (csv(header=("date", "sales", "sales")), "2 columns named 'sales'"),
        (csv().replace("2022-01-03", "2022-13-03"), "row 9, column 'date'"),
        (csv().replace("1097.25", "1097,25"), "row 3: it does not have as many cells"),
        (csv().replace("1097.25", "inf"), "row 3, column 'sales'"),
        (csv().replace("1097.25", '"1097.25'), "row 3.*quotation marks"),
    ],
)
def test_a_mistake_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_repeats_are_averaged_and_gaps_filled_with_a_note(read, tmp_path):
    content = HEADER + "".join(ROWS[:5] + ROWS[8:]) + "2021-12-27,1000.5,a\n"
    series = without_repeats(read(content), tmp_path)
    series = without_gaps(series, series.step(), 10, tmp_path)
    expected = [1117.5, *VALUES[1:5], *[np.nan] * 3, *VALUES[8:]]
    np.testing.assert_array_equal(series.values["sales"], expected)
    assert series.times.tolist() == DAYS
    assert "1 repeated" in series.notes[0] and "3 steps of 1 day" in series.notes[1]


def test_several_series_need_their_id(read, tmp_path):
    content = csv() + "".join(ROWS).replace(",a", ",B").replace(",B", ",\uff42", 1)
    with pytest.raises(ValueError, match=r"task\.id"):
        without_repeats(read(content), tmp_path)
    series = read(content, id="note")
    assert series.names == ["a", "B"] and series.values["sales"].tolist() == 2 * VALUES


@given(
    cents=st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=30),
    start=st.dates(datetime.date(1900, 1, 1), datetime.date(2100, 1, 1)),
    date=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m-%d-%Y", "%d %b %Y"]),
    separator=st.sampled_from(";\t|"),
    number=st.sampled_from([european, "{:,.2f}".format, "{:.2f}".format]),
)
def test_a_table_is_read_rightly_or_called_ambiguous(read, cents, start, date, separator, number):
    days = pd.date_range(start, periods=len(cents))
    rows = [(day.strftime(date), number(c / 100)) for day, c in zip(days, cents, strict=True)]
    try:
        series = read("\n".join(map(separator.join, [("date", "sales"), *rows])))
    except ValueError as error:
        assert "ambiguous as a date" in str(error) and days.day.max() <= 12
        return
    assert series.times.tolist() == list(days)
    assert series.values["sales"].tolist() == [c / 100 for c in cents]
