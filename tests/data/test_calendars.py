"""A file's calendar is learnt from its first times, and must give the rest as pandas does."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.tseries.holiday import USFederalHolidayCalendar
from pandas.tseries.offsets import CustomBusinessMonthBegin, CustomBusinessMonthEnd

from lstm_jax.data.series import Columns, read_series, with_empty_rows, without_gaps
from lstm_jax.data.step import Step
from lstm_jax.data.table import Reading

HOLIDAYS = USFederalHolidayCalendar().holidays("2015", "2026")
NEW_YORK, BERLIN = "America/New_York", "Europe/Berlin"


def every(step, start="2023-01-02", end="2024-04-30", zone=None):
    return pd.date_range(start, end, freq=step, tz=zone)


def opening(step, hours, days=range(5), **span):
    times = every(step, **{"start": "2024-01-01"} | span)
    own = np.concatenate([times.indexer_between_time(*pair) for pair in hours])
    times = times[np.sort(own)]
    return times[times.day_of_week.isin(days)]


def on(days, times):
    return times[times.day_of_week.isin(days)]


def monthly(step, zone=None):
    return every(step, "2015-01-01", "2024-12-31", zone)


@pytest.fixture
def read(tmp_path):
    def read(times, **options):
        """`times` may be a dict of several series."""
        each = times if isinstance(times, dict) else {"a": times}
        rows = (f"{time},{name},1\n" for name, own in each.items() for time in own)
        (tmp_path / "t.csv").write_text("t,id,y\n" + "".join(rows))
        return read_series(tmp_path / "t.csv", Columns(["t"], "id", ["y"]), Reading(**options))

    return read


def following(series, count, step=None):
    """The next times of each series, as they would be written."""
    step = Step.restored(json.loads(json.dumps((step or series.step()).saved)))
    assert series.is_even(step)
    longer = with_empty_rows(series, step, count * ~np.append(series.follows[1:], False))
    return spelt(pd.Series(longer.take(longer.values["y"].isna().to_numpy()).stamps.written()))


def spelt(times):
    return list(map(str, times))


OFFICE = opening("30min", [("9:00", "15:30")])
MARKET = opening("30min", [("9:30", "15:30")], start="2023-08-01", zone=NEW_YORK)
# With the season, and the number of times to continue.
CALENDARS = {
    "office hours": (OFFICE, 14, 200),
    "three days of office hours": (OFFICE[:60], 14, 18),
    "a lunch break": (opening("5min", [("9:00", "11:25"), ("12:30", "14:55")]), 60, 400),
    "bars off the hour": (opening("30min", [(t, t) for t in ("9:30", "10:30", "13:00")]), 3, 30),
    "a short Saturday": (OFFICE.union(opening("30min", [("9:00", "11:30")], [5])), 76, 200),
    "nights": (opening("h", [("22:00", "5:00")], range(7)), 8, 50),
    "all day on weekdays": (on(range(5), every("h", "2023-10-01", zone=BERLIN)), 24, 700),
    "a market over a change of clocks": (MARKET, 13, 600),
    "that market in UTC": (MARKET.tz_convert("UTC"), 13, 600),
    "weekdays": (every("B"), 5, 20),
    "two weeks of weekdays": (every("B")[:20], 5, 10),
    "no Sundays": (on(range(6), every("D")), 6, 20),
    "no Mondays": (on(range(1, 7), every("D")), 6, 20),
    "Sunday to Thursday": (on([6, 0, 1, 2, 3], every("D")), 5, 20),
    "three days a week": (on([0, 2, 4], every("D")), 3, 20),
    "weekends": (on([5, 6], every("D")), 2, 21),
    "every other day": (every("2D"), 182, 20),
    "weekdays with an offset": (every("B", zone=BERLIN), 5, 40),
    "days into summer": (every("D", zone=BERLIN), 7, 40),
    "days in the south": (every("D", zone="Australia/Adelaide"), 7, 40),
    "hours into summer": (every("h", "2023-10-01", "2024-04-02", BERLIN), 24, 100),
    "hours into winter": (every("h", "2023-03-01", "2023-11-07", NEW_YORK), 24, 100),
    "open into summer": (on([5, 6], every("30min", end="2024-04-02", zone=BERLIN)), 48, 150),
    "open into winter": (on([5, 6], every("30min", end="2023-10-31", zone=BERLIN)), 48, 150),
    "midnights in UTC": (every("D", zone=BERLIN).tz_convert("UTC"), 7, 40),
    "weekdays in UTC": (every("B", zone=BERLIN).tz_convert("UTC"), 5, 40),
    "Berlin's months in UTC": (monthly("MS", BERLIN).tz_convert("UTC"), 12, 14),
    "six hours by the clock": (every("6h").tz_localize(BERLIN), 4, 150),
    "six hours elapsed": (every("6h", zone=BERLIN), 4, 150),
    "weeks": (every("W-FRI", zone=BERLIN), 52, 10),
    "four weeks": (monthly("28D"), 13, 10),
    "thirty days": (monthly("30D"), 1, 10),
    "months in London": (monthly("MS", "Europe/London"), 12, 14),
    "those months in UTC": (monthly("MS", "Europe/London").tz_convert("UTC"), 12, 14),
    "month ends": (monthly("ME"), 12, 14),
    "the 30th": (monthly("MS").map(lambda day: day + pd.DateOffset(day=30)), 12, 14),
    "last working days": (monthly("BME"), 12, 14),
    "first working days": (monthly("BMS"), 12, 14),
    "third Fridays": (monthly("WOM-3FRI"), 12, 14),
    "last Thursdays": (monthly(pd.offsets.LastWeekOfMonth(weekday=3)), 12, 14),
    "the 1st and 15th": (monthly("SMS"), 24, 14),
    "the 15th and the end": (monthly("SME"), 24, 15),
    "thirds of months": (monthly("D")[monthly("D").day.isin([1, 11, 21])], 36, 14),
    "summer months": (monthly("MS")[monthly("MS").month.isin(range(5, 10))], 5, 12),
    "quarters": (monthly("QS"), 4, 6),
    "quarter ends": (monthly("QE"), 4, 6),
    "last working days of quarters": (monthly("BQE"), 4, 6),
    "three years": (monthly("YE")[2:], 1, 5),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_the_calendar_is_continued_and_nothing_is_absent(read, name):
    times, season, count = CALENDARS[name]
    series = read(times[:-count])
    assert following(series, count) == spelt(times[-count:])
    assert (series.gaps(series.step()) == 1).all() and series.step().season == season


@pytest.mark.parametrize("times", [every("B"), OFFICE, MARKET])
def test_a_holiday_is_absent_and_changes_no_rule(read, times, tmp_path):
    past = times[:-30]
    series = read(
        past[
            ~past.tz_localize(None).normalize().isin(HOLIDAYS[past[0].tz_localize(None) < HOLIDAYS])
        ]
    )
    assert following(series, 30) == spelt(times[-30:])
    filled = without_gaps(series, series.step(), 100, tmp_path)
    assert spelt(pd.Series(filled.stamps.written())) == spelt(past)


@pytest.mark.parametrize(
    ("past", "rule"),
    [
        (every(CustomBusinessMonthEnd(holidays=HOLIDAYS), "2015", "2021-05-31"), "BME"),
        (every(CustomBusinessMonthBegin(holidays=HOLIDAYS), "2015", "2021-01-31"), "BMS"),
        (every("W-FRI", end="2024-03-22").append(pd.to_datetime(["2024-03-28"])), "W-FRI"),
    ],
)
def test_a_date_that_a_holiday_moved_moves_no_other(read, past, rule):
    expected = pd.date_range(past[-1] + pd.Timedelta(days=5), periods=6, freq=rule)
    assert following(read(past), 6) == spelt(expected)


def test_a_rare_opening_is_kept_and_not_expected(read):
    days = on(range(6), every("D", end="2023-12-23")).union(pd.to_datetime(["2023-12-24"]))
    assert following(read(days), 7) == spelt(on(range(6), every("D", "2023-12-25"))[:7])


def test_a_day_that_has_lately_been_open_is_expected(read):
    days = on(range(6), every("D")).union(every("D", "2024-02-20"))
    assert following(read(days), 7) == spelt(pd.date_range("2024-05-01", periods=7))


@pytest.mark.parametrize("lost", [0.02, 0.3, 0.7])
@pytest.mark.parametrize("times", [every("D"), every("10min", end="2023-01-06"), OFFICE])
def test_rows_lost_at_random_close_nothing(read, times, lost):
    kept = np.random.default_rng(0).random(len(times) - 50) > lost
    kept[-1] = True
    assert following(read(times[:-50][kept]), 50) == spelt(times[-50:])


def test_a_change_of_clocks_in_open_time_loses_no_row(read):
    series = read(on([6, 0, 1, 2, 3], every("h", "2023-03-01", "2023-11-07", BERLIN)))
    assert (series.gaps(series.step()) == 1).all() and series.step().season == 24


@pytest.mark.parametrize("day", ["2023-03-26", "2023-10-29"])
def test_rows_lost_while_clocks_change_are_filled(read, day, tmp_path):
    times = on([5, 6], every("h", zone=BERLIN))
    lost = (times.strftime("%F") == day) & times.hour.isin(range(1, 5))
    series = read(times[~lost])
    filled = without_gaps(series, series.step(), 100, tmp_path)
    assert spelt(pd.Series(filled.stamps.written())) == spelt(times)


def test_the_middles_of_months_are_a_month_apart(read):
    starts = monthly("MS")
    series = read(starts + (starts.shift(1) - starts) / 2)
    assert [time[:10] for time in following(series, 1)] == ["2025-01-16"]
    assert (series.gaps(series.step()) == 1).all() and series.step().season == 12


def test_an_hour_lost_from_a_short_file_is_not_closed(read):
    times = every("h")[:60]
    assert following(read(times[:36].delete(14)), 24) == spelt(times[36:])


def test_a_clock_may_jitter(read):
    late = pd.to_timedelta(np.random.default_rng(0).integers(-5, 6, len(OFFICE) - 30), "s")
    assert following(read(OFFICE[:-30] + late), 30) == spelt(OFFICE[-30:])


@pytest.mark.parametrize(
    "times",
    [
        every("B").union(every("2W-SAT")),
        on(range(6), every("D")).union(every("D", end="2024-01-31")),
        monthly("MS") + pd.to_timedelta(np.random.default_rng(0).integers(0, 7, 120), "D"),
        pd.Timestamp("2020-01-04") + pd.to_timedelta(np.cumsum([28, 28, 35] * 20), "D"),
        pd.Timestamp("2020") + pd.to_timedelta(np.random.default_rng(0).random(300) * 99, "D"),
    ],
)
def test_times_that_no_rule_gives_are_refused(read, times, tmp_path):
    series = read(times)
    with pytest.raises(ValueError, match=r"calendar; set task\.uneven"):
        without_gaps(series, series.step(), 10, tmp_path)


@pytest.mark.parametrize(
    "each",
    [
        [every("D"), every("B"), on(range(1, 7), every("D")), on([6, 0, 1, 2, 3], every("D"))],
        [monthly("MS"), monthly("ME"), monthly("BME")],
        [every("W-MON"), every("W-FRI"), every("W-MON")[5:]],
        [every("B", zone=BERLIN), every("B", zone=NEW_YORK)],
        [MARKET, opening("30min", [("9:00", "17:00")], start="2023-08-01", zone=BERLIN)],
        [every("B"), every("B")[-43:]],
    ],
)
def test_each_series_keeps_its_own_calendar(read, each):
    series = read({f"s{index}": times[:-40] for index, times in enumerate(each)})
    assert following(series, 40) == [time for times in each for time in spelt(times[-40:])]


def test_a_known_calendar_serves_a_short_file_unless_that_shows_another(read):
    known = read(every("B")).step()
    for times, count in [(every("B"), 3), (every("D"), 30), (on(range(6), every("D")), 60)]:
        series = read(times[:count])
        assert following(series, 9, series.step(known)) == spelt(times[count : count + 9])


@pytest.mark.parametrize(
    ("step", "start", "form"),
    [
        *(("W-MON", "2020-06", form) for form in ("%G%V", "%G-W%V", "%GW%V")),
        ("W-MON", "2024-06", "%G%V"),
        *(("MS", "2020-06", form) for form in ("%Y%m", "%Y-%m", "%YM%m")),
        *(("QS", "2020-04", form) for form in ("%YQ{}", "%Y-Q{}", "Q{} %Y")),
    ],
)
def test_periods_are_written_as_they_were_read(read, step, start, form):
    texts = [
        t.strftime(form).format(t.quarter) for t in pd.date_range(start, periods=40, freq=step)
    ]
    assert following(read(texts[:25]), 15) == texts[25:]


def test_weeks_that_could_be_something_else(read):
    assert following(read([202411, 202412], dates="weeks"), 1) == ["202413"]
    assert following(read([202451, 202452], dates="number"), 1) == ["202453"]
    with pytest.raises(ValueError, match=r"'202253' is not an ISO week.*--dates"):
        read([202252, 202253])


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    days=st.sets(st.integers(0, 6), min_size=2),
    minutes=st.sampled_from([30, 60, 120, 1440]),
    hours=st.sets(st.integers(4, 23), min_size=2),
    zone=st.sampled_from([None, BERLIN, NEW_YORK, "Asia/Kolkata"]),
    start=st.integers(0, 1500),
    holidays=st.sets(st.integers(3, 230), max_size=4),
)
def test_any_week_is_continued(read, days, minutes, hours, zone, start, holidays):
    first = pd.Timestamp("2019") + pd.Timedelta(days=start)
    times = on(days, every(f"{minutes}min", first, first + pd.Timedelta(days=300)))
    if minutes < 1440:
        times = times[times.hour.isin({hour - hour % 2 * (minutes > 60) for hour in hours})]
    age = (times - first).days
    past, future = (
        times[own].tz_localize(zone) for own in ((age < 250) & ~age.isin(holidays), age >= 250)
    )
    assert following(read(past), len(future)) == spelt(future)
