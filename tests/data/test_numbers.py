"""A value is read as it was meant, or the doubt is an error."""

import datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from lstm_jax.data.events import read_log
from lstm_jax.data.series import Columns, joined, read_series
from lstm_jax.data.table import Reading, numbers, read_table
from lstm_jax.data.table.labels import indices
from lstm_jax.run.commands.describe import describe, in_words

DOUBT = "may have a decimal mark.*--decimal"


@pytest.fixture
def column(tmp_path):
    """Reads `y` from a table that also has days, and any other column."""

    def column(y, other=(), separator=",", day="2024-01-13", **options):
        rows = [("day", "y", "other"), *zip([day] * len(y), y, other or [""] * len(y), strict=True)]
        text = "\n".join(separator.join(f'"{cell}"' for cell in row) for row in rows)
        (tmp_path / "x.csv").write_text(text, encoding="utf-8")
        table = read_table(tmp_path / "x.csv", ["day", "y"], Reading(**options), times=["day"])
        return numbers(table, "y").tolist()

    return column


@pytest.fixture
def series(tmp_path):
    def series(text, time=("day",), id=None, **options):
        (tmp_path / "x.csv").write_text(text)
        return read_series(tmp_path / "x.csv", Columns(time, id, ["y"]), Reading(**options))

    return series


@pytest.mark.parametrize(
    ("y", "other", "separator", "values"),
    [
        (["12.345", "12.400"], ["0,10%", "-0,89%"], ",", [12345, 12400]),
        (["12,345", "12,400"], ["$0.10", "($0.89)"], ";", [12345, 12400]),
        (["1.200"] * 150, ["3"] * 149 + ["2,5"], ",", [1200] * 150),
        (["1.125", "2.250", "3.375"], ["red", "3,5", "blue"], ",", [1.125, 2.25, 3.375]),
        (["1,125", "2,5", "3,25"], ["52.52"] * 3, ";", [1.125, 2.5, 3.25]),
        (["950", "1,200"], (), ",", [950, 1200]),
        (["$1,200", "$1,350"], (), ",", [1200, 1350]),
        (["1.234e-05", "1'234.567"], (), ";", [1.234e-5, 1234.567]),
        (["5%", "0", "-6 %"], (), ",", [5, 0, -6]),
        (["-$5", "$-5", "($5)", "5 $-", "\u20135"], (), ",", [-5] * 5),
    ],
)
def test_a_number_is_read_as_it_was_meant(column, y, other, separator, values):
    assert column(y, other, separator) == values


@pytest.mark.parametrize(
    ("y", "more", "message"),
    [
        (["950", "1.200", "980", "1.350"], {}, f"row 3.*{DOUBT}"),
        (["1,125", "2,250"], {}, DOUBT),
        (["€1.200", "€1.350"], {}, DOUBT),
        (["12.345", "12.400"], {"day": "13.01.2024"}, DOUBT),
        (["1,200", "1,35"], {"other": ["0.5", "0.25"]}, DOUBT),
        (["1.200", "1.350"], {"other": ["1.", "2."], "separator": ";"}, DOUBT),
        (["5%", "6%", "0.05"], {}, "row 4.*is not in %"),
        (["$5", "€6"], {}, r"row 3.*is not in \$"),
        (["1.5", "2.5", "3,5"], {}, "row 4.*with a decimal point"),
        (["12€50"], {}, "is not a number"),
        (["12¹"], {}, "is not a number"),
    ],
)
def test_a_doubt_is_an_error(column, y, more, message):
    with pytest.raises(ValueError, match=message):
        column(y, **more)


@seed(0)
@given(
    units=st.lists(st.integers(-2000, 2000) | st.integers(-(10**9), 10**9), min_size=1, max_size=9),
    places=st.integers(0, 4),
    marks=st.sampled_from([".", ",", ".,", ",.", ", ", ",\u202f", ".'"]),
    unit=st.sampled_from(["{}", "{} €", "€{}", "{}%"]),
    minus=st.sampled_from(["-{}", "\u2212{}", "({})", "{}-"]),
    separator=st.sampled_from(",;\t|"),
    shown=st.booleans(),
)
def test_any_way_of_writing(column, units, places, marks, unit, minus, separator, shown):
    def spelt(value):
        digits = f"{abs(value):,.{places}f}".translate({ord("."): marks[0], ord(","): marks[1:]})
        return (minus if value < 0 else "{}").format(unit.format(digits))

    values = [count / 10**places for count in units]
    day = "13.01.2024" if marks[0] == "," else "2024-01-13"
    table = list(map(spelt, values)), [f"0{marks[0]}5%" * shown] * len(values), separator, day
    try:
        assert column(*table) == values
    except ValueError as error:
        assert not shown and "--decimal" in str(error)
        assert column(*table, decimal="comma" if marks[0] == "," else "point") == values


@pytest.mark.parametrize("decimal", [None, "comma"])
def test_a_stored_number_has_no_decimal_mark(tmp_path, decimal):
    book = openpyxl.Workbook()
    for row in [("y", "size"), (1.125, "3,5"), ("2,5", "3,5"), ("1.200", "3,5")]:
        book.active.append(row)
    book.save(tmp_path / "x.xlsx")
    pd.DataFrame({"y": [1.125, 2.25]}).to_parquet(tmp_path / "x.parquet")
    for name, values in {"x.xlsx": [1.125, 2.5, 1200], "x.parquet": [1.125, 2.25]}.items():
        table = read_table(tmp_path / name, ["y"], Reading(decimal=decimal))
        assert numbers(table, "y").tolist() == values


def test_a_run_of_format_1_reads_as_it_did(column, series):
    assert column(["12.345", "12.400"], ["0,10%"] * 2, format_1=True) == [12.345, 12.4]
    assert column(["12.345", "12.400"], ["0,10"] * 2, format_1=True) == [12345, 12400]
    assert column(["950", "1.200"], format_1=True) == [950, 1.2]
    assert column(["1,125", "2,250"], format_1=True) == [1125, 2250]
    assert column(["5%", "0.05"], format_1=True) == [5, 0.05]
    assert series("day,id,y\n1,aB3,1\n1,ab3,2\n", id="id", format_1=True).names == ["aB3"]


@pytest.mark.parametrize(
    "text",
    [
        "day;y;;,,\n1;1,5;;\n2;2,5;;\n" + ";;;,,\n" * 30,
        "day;y;spare\n1;1,5;\n2;2,5\n",
        "day,y,remark\n1,1.5\n2,2.5,sold out\n",
        f"day,y,remark\n1,1.5,{'a' * 200_000}\n2,2.5,b\n",
    ],
    ids=["rows of separators", "a spare column", "a rare remark", "a long remark"],
)
def test_what_is_not_read_does_no_harm(series, text):
    assert series(text).values["y"].tolist() == [1.5, 2.5]


@pytest.mark.parametrize("text", ["day,y,z\n1,1,10\n2,20\n", "day y z\n1 1 a\n2 b\n"])
def test_a_short_row_whose_cells_may_have_moved_is_refused(series, text):
    with pytest.raises(ValueError, match="row 3: it does not have as many cells"):
        series(text)


@pytest.mark.parametrize(("between", "time"), [(";", ("day", "clock")), (" ", ("day clock",))])
def test_a_clock_with_dots(series, between, time):
    read = series(f"day{between}clock;y\n2024-01-05{between}10.30.15;0,5\n", time)
    assert read.times.tolist() == [datetime.datetime(2024, 1, 5, 10, 30, 15)]


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        (["1,aB3", "1,ab3"], ["aB3", "ab3"]),
        (["1,aB3", "2,ab3"], ["aB3", "ab3"]),
        (["1,a", "1,A"], ["A", "a"]),
        (["1,North", "2,NORTH", "3,North"], ["North"]),
    ],
)
def test_letter_case_parts_ids_but_not_typed_names(series, rows, names):
    assert series("day,id,y\n" + "".join(f"{row},1\n" for row in rows), id="id").names == names


def test_a_join_tells_such_ids_apart(series):
    main = series("day,id,y\n1,aB3,1\n1,ab3,2\n", id="id")
    other = main._replace(values=main.values.rename(columns={"y": "z"}))
    assert joined(main, other, by_name=True).values["z"].tolist() == [1, 2]


def test_codes_stay_apart(tmp_path):
    (tmp_path / "x.csv").write_text("case,event,time\naB3,open,1\nab3,Open,2\n")
    log = read_log(tmp_path / "x.csv", "case", "event", ("time",), Reading())
    assert list(log.cases) == ["aB3", "ab3"] and list(log.events) == ["open", "open"]
    assert indices(["ab3", "aB3", "AB3", "X"], ["aB3", "ab3", "x"]).tolist() == [1, 0, -1, 2]


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ([11.5, -999, 12.1, -999, 11.9], -999),
        ([2, -200, 1479, -200, 600], -200),
        ([3, 9999.9, 5], 9999.9),
        ([0, 0, 50, 52, 55], None),
        ([-3, -3, -1, 2, 99, 80], None),
        ([0, 1, 1, 0], None),
    ],
)
def test_a_code_for_missing_is_pointed_at(tmp_path, values, code):
    pd.DataFrame({"y": values}).to_csv(tmp_path / "x.csv", index_label="t")
    found = describe(str(tmp_path / "x.csv"), ["t"], "y", None, {})
    assert (found["min"], found["max"]) == (min(values), max(values))
    assert f"from {found['min']} to {found['max']}" in in_words(found, "y")
    notes = [note for note in found["notes"] if "--missing" in note]
    assert [f"is {code} in" in note for note in notes] == [True] * bool(code)


@pytest.mark.parametrize(("events", "cases"), [("open shut open shut", 2), ("open a b shut", 1)])
def test_case_ids_in_two_spellings_are_two_if_each_begins_a_case(tmp_path, events, cases):
    rows = zip(["ab3", "ab3", "AB3", "AB3"], events.split(), "1234", strict=True)
    (tmp_path / "x.csv").write_text("\n".join(["case,event,time", *map(",".join, rows)]))
    log = read_log(tmp_path / "x.csv", "case", "event", ("time",), Reading())
    assert len(log.cases.categories) == cases
