"""Learning a file's calendar: the rule that, from each of its times, best gives the next."""

import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtr  # type: ignore[import-untyped]

from lstm_jax.data.step import DAY, EVERY_DAY, HOUR, JITTER, MONDAY, WEEK, MonthDay, Step, usual_gap
from lstm_jax.data.table.stamps import SUMMER_TIMES, Stamps, Times

Flags = NDArray[np.bool_]

_SECOND = np.timedelta64(1, "s")
# Holidays break a calendar in less than this share of its weeks, and move less of its months.
_HOLIDAYS = 0.3
_CHANCE = 0.01
# Of a usual slot's attendance: below these, a slot is closed for certain, and cannot be relied on.
_RARE, _UNRELIABLE = 0.2, 0.75
_RECENT_WEEKS, _FEW_DAYS = 8, 3
_FEWEST_YEARS = 3  # That show a month to be closed.
_MOST_MONTH_DAYS, _MOST_DAYS_MOVED = 4, 4
_WORKING_WEEKS = ("1111100", "1111001", "1111110")
_ONE_WEEKDAY = ["0" * day + "1" + "0" * (6 - day) for day in range(7)]
# Of those that fit equally well, the first is taken.
_MONTH_DAYS = (
    *(MonthDay(day) for day in (31, *range(1, 31))),
    *(MonthDay(day, week, nth) for week in _WORKING_WEEKS for day, nth in ((31, -1), (1, 1))),
    *(MonthDay(day, _WORKING_WEEKS[0], nth) for day in range(1, 32) for nth in (-1, 1)),
    *(MonthDay(1, days, nth) for days in (*_ONE_WEEKDAY, "1111100") for nth in range(1, 5)),
    *(MonthDay(31, days, -nth) for days in (*_ONE_WEEKDAY, "1111100", EVERY_DAY) for nth in (1, 2)),
)


def learn(stamps: Stamps, follows: Flags) -> Step:
    """`follows` marks the rows that come after the one above, in the same series."""
    if stamps.times.dtype.kind != "M":
        return Step(usual_gap(stamps.times, follows), "number")
    step = _on_clock(stamps, follows, None)
    if (step.unit == "month" or step.size > HOUR) and (clocks := _times_of_day(stamps.times)) > 1:
        # Local midnights that are written in UTC fall on two times of day, an hour apart.
        for zone in SUMMER_TIMES:
            if 2 * _times_of_day(stamps.on_clock(zone)) == clocks:
                return _on_clock(stamps, follows, zone)
    is_steady = not step.slots and step.size <= WEEK
    if is_steady or _times_of_day(stamps.times) == 1 or not _is_broken(step, stamps, follows):
        return step
    # A market's hours move twice a year when they are written in another zone, such as UTC.
    others = [_on_clock(stamps, follows, zone) for zone in ("UTC", *SUMMER_TIMES)]
    others.sort(key=lambda other: _times_of_day(stamps.on_clock(other.zone)))
    best = min(others, key=lambda other: misses(other, stamps, follows).sum())
    is_better = 2 * misses(best, stamps, follows).sum() < misses(step, stamps, follows).sum()
    return best if is_better and (best.unit == "month" or step.unit != "month") else step


def misses(step: Step, stamps: Stamps, follows: Flags) -> Flags:
    """Which rows are not at the time that the calendar gives after the row above."""
    times = stamps.on_clock(step.zone)
    off = np.abs(step.after(times, np.ones(len(times), int))[:-1] - times[1:]) / _SECOND
    return follows & np.append(False, off > JITTER * min(step.seconds or 0, DAY))


def _is_broken(step: Step, stamps: Stamps, follows: Flags) -> bool:
    """Whether it misses more often than holidays explain."""
    owners = np.zeros(len(follows), int)
    return bool(broken_series(misses(step, stamps, follows), stamps.times, follows, owners)[0])


def broken_series(missed: Flags, times: Times, follows: Flags, owners: Times) -> Flags:
    """For each series, whether the `missed` rows may be more than holidays explain."""
    weeks = np.diff(times, prepend=times[:1]) / _SECOND / WEEK
    # Two rules for a month, such as its last day and last working day, mostly agree.
    allowed = _HOLIDAYS * np.where(weeks > 1, 0.25, weeks) * follows
    return np.bincount(owners, missed) > np.bincount(owners, allowed)


def _times_of_day(times: Times) -> int:
    return len(pd.unique(times - times.astype("M8[D]")))


def _on_clock(stamps: Stamps, follows: Flags, zone: str | None) -> Step:
    def cost(step: Step, rows: Flags = follows) -> int:
        return int(misses(step, stamps, rows).sum())

    times = stamps.on_clock(zone)
    steady = _steady(stamps, follows, zone)
    missed, size = cost(steady), steady.size
    # Two months in a row can be equally long, and so can three years.
    if size > WEEK - DAY and (missed or (size >= 29 * DAY and size % WEEK)):
        monthly = _monthly(times, follows)
        # A month's dates may fit though the time of day varies, as with the middles of months.
        gaps = np.diff(steady.ticks(times))[follows[1:]]
        is_uneven = (np.abs(gaps - gaps.round()) > steady.leeway).any()
        if monthly and (cost(monthly := monthly._replace(zone=zone)) <= missed or is_uneven):
            return monthly
    if missed and 1 <= size <= WEEK:
        weekly = [step._replace(zone=zone) for step in _weekly(times, size)]
        if weekly:
            best = min(weekly, key=cost)
            recent = follows & (times > times.max() - _RECENT_WEEKS * WEEK * _SECOND)
            # A fixed step misses a closed stretch only once, however long it is.
            if cost(best) <= 2 * missed or 2 * cost(best, recent) < cost(steady, recent):
                return best
    return steady


def _steady(stamps: Stamps, follows: Flags, zone: str | None) -> Step:
    """A fixed length, of elapsed time or by the clock, which differ when summer time changes."""
    clock, elapsed = (
        np.diff(t)[follows[1:]] / _SECOND for t in (stamps.on_clock(zone), stamps.instants)
    )
    if not len(elapsed):
        return Step(1.0, "second")
    median, commonest = np.quantile(elapsed, 0.5, method="lower"), pd.Series(elapsed).mode()[0]
    # Where most rows are absent, the median is several steps.
    is_multiple = median % commonest == 0 and (elapsed == commonest).mean() > _RARE
    size = float(commonest if is_multiple else median)
    by_clock, by_time = (clock == size).sum(), (elapsed == size).sum()
    return Step(size, "second", zone="UTC" if size <= HOUR or by_time > by_clock else zone)


def _weekly(times: Times, size: float) -> Iterator[Step]:
    """From the times as they are, and as rounded to the step, for a clock that jitters."""
    seconds = np.unique(np.round((times - MONDAY) / _SECOND).astype(int))
    if size == WEEK:
        usual = pd.Series(seconds % WEEK).mode()[0]
        yield Step(size, "second", (int(usual),))
        return
    unit = next(unit for unit in (HOUR, 60, 1) if size >= 0.9 * unit)
    grain = DAY if size > 0.9 * DAY else round(size / unit) * unit
    phase = np.angle(np.exp(2j * np.pi * (seconds % grain) / grain).mean()) / (2 * np.pi) * grain
    phase = round(phase / min(unit, 60)) * min(unit, 60)
    rounded = np.unique((seconds - phase + grain // 2) // grain * grain + phase)
    for own in [seconds] if np.array_equal(seconds, rounded) else [seconds, rounded]:
        if len(slots := _open_slots(own)) > 1:
            shortest = min(np.diff(slots, append=slots[0] + WEEK).min(), DAY)
            if len(slots) * shortest < WEEK:
                yield Step(float(shortest), "second", tuple(slots.tolist()))


def _open_slots(seconds: NDArray[np.int64]) -> NDArray[np.int64]:
    """Of the times of day that occur, on each weekday, those that are not shown to be closed."""
    clocks, which, daily = np.unique(seconds % DAY, return_inverse=True, return_counts=True)
    days = np.unique(seconds // DAY)
    # The times of day that never occur are closed only if they cannot be absent by chance.
    absence = 1 - np.median(daily[which]) / len(days)
    if len(days) < 2 or absence ** len(days) * len(clocks) > _CHANCE or absence > 1 - _RARE:
        return clocks[:0]
    # In so few days, a time or two that a logger missed each day are no break.
    covered = len(clocks) * np.diff(clocks, append=clocks[0] + DAY).min() / DAY
    if len(days) <= _FEW_DAYS and _UNRELIABLE <= covered < 1:
        return clocks[:0]
    slots = np.arange(7)[:, None] * DAY + clocks
    places = seconds // DAY % 7 * len(clocks) + which
    seen, recently = (
        np.bincount(own, minlength=slots.size).reshape(slots.shape)
        for own in (places, places[seconds > seconds[-1] - _RECENT_WEEKS * WEEK])
    )
    passed = (seconds[-1] - slots) // WEEK - (seconds[0] - 1 - slots) // WEEK
    usual = min(np.median((seen / passed.clip(1)).ravel()[places]), 0.96)
    # Each slot is judged alone, and with the others of its weekday and of its time of day.
    lacking = bdtr(seen, passed, usual) * slots.size < _CHANCE
    unseen = ~seen.any(axis=1, keepdims=True) * passed.max(axis=1, keepdims=True)
    lacking |= (1 - usual) ** unseen * 7 < _CHANCE
    lacking |= daily < _RARE * np.median(daily[which])
    if len(days) >= 5:  # A usual weekend needs less evidence.
        lacking[4:] |= unseen[4:] >= 2
        lacking[5:] |= unseen[5:].all()
    lacking &= recently < _RECENT_WEEKS - 1
    expected = usual * passed.clip(1)
    ceased = (recently == 0) & (np.median(recently.ravel()[places]) >= _RECENT_WEEKS - 1)
    if covered == 1 and not (ceased | lacking & (seen < _RARE * expected)).any():
        return slots.ravel()
    return slots[~(ceased | lacking & (seen < _UNRELIABLE * expected))]


def _monthly(times: Times, follows: Flags) -> Step | None:
    """The fewest days of the month that give the dates, but for those that a holiday moved."""
    dates = np.unique(times.astype("M8[D]"))
    present = np.unique(dates.astype("M8[M]"))
    given = _month_days(present[0] - 1, present[-1] + 1)
    chosen: list[int] = []
    while len(dates) and len(chosen) < _MOST_MONTH_DAYS:
        hits = np.isin(given.view(np.int64), dates.view(np.int64)).sum(axis=1)
        if hits.max() < (1 - _HOLIDAYS) * (len(present) - bool(chosen)) or not hits.any():
            break
        chosen.append(int(hits.argmax()))
        moves = np.arange(-_MOST_DAYS_MOVED, _MOST_DAYS_MOVED + 1)
        dates = dates[~np.isin(dates, given[chosen[-1], :, None] + moves)]
    if not chosen or len(dates) > _RARE / 4 * len(present):
        return None
    step = Step(
        1.0, "month", tuple(_MONTH_DAYS[i] for i in sorted(chosen, key=lambda i: given[i, 0]))
    )
    size = usual_gap(step.ticks(times), follows) if len(chosen) == 1 else 1.0
    months, years = np.unique(present.astype(int) % 12, return_counts=True)
    if size == 1 and years.min() >= _FEWEST_YEARS:
        return step._replace(months=tuple(months.tolist()))
    return step._replace(size=size) if size >= 1 and size.is_integer() else None


@functools.lru_cache(maxsize=4)
def _month_days(first: np.datetime64, last: np.datetime64) -> Times:
    return np.array([day.within(np.arange(first, last + 1)) for day in _MONTH_DAYS])


def undrifted(times: Times, follows: Flags) -> Times:
    """A spreadsheet that fills in times adds some milliseconds of error at every row."""
    if times.dtype.kind != "M":
        return times
    gaps = np.diff(times, prepend=times[:1]) / _SECOND
    usual, whole = usual_gap(gaps.cumsum(), follows), 60 * np.round(gaps / 60)
    errors = (gaps - whole) * follows
    if usual < 30 or not 0 < abs(usual - 60 * round(usual / 60)) < 0.02:
        return times
    if (np.abs(errors) > 0.02 * np.maximum(gaps / usual, 1)).any():
        return times
    starts = np.flatnonzero(~follows)[np.cumsum(~follows) - 1]
    since = (whole * follows).cumsum()
    first = pd.DatetimeIndex(times[starts]).round("min").to_numpy("M8[us]")
    return first + (since - since[starts]).astype(int) * _SECOND
