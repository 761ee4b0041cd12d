"""The calendar of a time series: a step, and the slots of each week or month that are open."""

import calendar
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lstm_jax.data.table.stamps import Times

HOUR, DAY, WEEK = 3600, 86_400, 604_800
MONDAY = np.datetime64("1969-12-29", "us")
EVERY_DAY = "1111111"
# A time may miss its place by this much of a step, as a logger's clock does.
JITTER = 0.25
_MONTH = 30.436875 * DAY
_EPOCH, _SECOND = np.datetime64("1970-01-01", "us"), np.timedelta64(1, "s")
_NAMED_SECONDS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": 60, "second": 1}


class MonthDay(NamedTuple):
    """The `nth` of some weekdays, counted from a day of the month, backwards if it is negative.

    The last working day is `(31, "1111100", -1)`, and the third Friday `(1, "0000100", 3)`.
    """

    day: int
    weekdays: str = EVERY_DAY
    nth: int = 1

    def within(self, months: Times) -> Times:
        """Its date in each. A day that a month lacks stands for that month's last."""
        days = np.minimum(months.astype("M8[D]") + self.day - 1, (months + 1).astype("M8[D]") - 1)
        if self.nth > 0:
            return np.busday_offset(days, self.nth - 1, "forward", self.weekdays)
        return np.busday_offset(days, self.nth + 1, "backward", self.weekdays)


class Step(NamedTuple):
    """So many seconds or months, or a plain number. Closed times count for nothing.

    Attributes:
        slots: The open times: seconds from the start of Monday, or each `MonthDay` in order.
            A step in seconds that has none is never closed.
        zone: The clock that it keeps to, if not the file's. With "UTC" it counts elapsed time.
        months: Those of the year that are open, from 0, for a step in months.
        own: By name, those series of the file that keep other calendars.
    """

    size: float
    unit: str
    slots: tuple[Any, ...] = ()
    zone: str | None = None
    months: tuple[int, ...] = tuple(range(12))
    own: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def restored(cls, saved: list[Any]) -> Self:
        """The inverse of `saved`."""
        size, unit, slots, zone, months, own = saved
        slots = tuple(MonthDay(*slot) if unit == "month" else slot for slot in slots)
        own = tuple((name, cls.restored(step)) for name, step in own)
        return cls(size, unit, slots, zone, tuple(months), own)

    @property
    def saved(self) -> list[Any]:
        """As JSON."""
        slots = [list(slot) if self.unit == "month" else slot for slot in self.slots]
        own = [[name, step.saved] for name, step in self.own]
        return [self.size, self.unit, slots, self.zone, list(self.months), own]

    def ticks(self, times: Times) -> NDArray[np.float64]:
        """Times as a number of steps. One in closed time is halfway between its neighbours."""
        if self.slots:
            return self._places(times) / self._stride
        return (times if self.unit == "number" else (times - _EPOCH) / _SECOND) / self.size

    def after(self, times: Times, steps: NDArray[np.integer]) -> Times:
        """Each time, so many steps later."""
        if self.unit == "number":
            return np.where(steps == 0, times, np.round(times + steps * self.size, 12))
        if not self.slots:
            return times + np.round(steps * self.size * 1e6).astype("m8[us]")
        places = np.floor(self._places(times)).astype(int)
        later = self._slot(places + steps * self._stride)
        if self.unit == "month":
            later = later + (times - times.astype("M8[D]"))
        elif self.size >= DAY:  # The time of day stays, but not a move for a holiday.
            half = np.timedelta64(12, "h")
            later = later + (times - self._slot(places) + half) % (2 * half) - half
        return np.where(steps == 0, times, later)

    @property
    def leeway(self) -> float:
        """By how much of a step a gap may be off. A long one must keep to its day."""
        is_long = self.unit == "second" and self.size > 2 * WEEK
        return DAY / 2 / self.size if is_long else JITTER

    @property
    def seconds(self) -> float | None:
        """About how long it is while open, unless it is a plain number."""
        if self.unit == "month":
            return self.size * _MONTH / max(len(self.slots), 1)
        return None if self.unit == "number" else self.size

    @property
    def season(self) -> int:
        """The steps in the shortest natural cycle: a day, a week or a year. 1 if there is none."""
        if self.unit == "number":
            return 1
        if self.unit == "month":
            return max(int(len(self.months) * max(len(self.slots), 1) // self.size), 1)
        if len(self.slots) > 1:
            clocks = np.remainder(self.slots, DAY)
            daily = len(set(clocks))
            return daily if daily > 1 and (clocks == np.roll(clocks, daily)).all() else len(clocks)
        cycles = (cycle / self.size for cycle in (DAY, WEEK, 52 * WEEK))
        return next((int(steps) for steps in cycles if steps > 1 and steps.is_integer()), 1)

    def __str__(self) -> str:
        if self.unit == "number":
            return f"{self.size:g}"
        if self.unit == "month" and len(self.slots) > 1:
            return f"1/{len(self.slots)} month"
        units = {"second": _NAMED_SECONDS, "month": {"year": 12}}.get(self.unit, {})
        name = next((name for name in units if self.size % units[name] == 0), self.unit)
        count = self.size / units.get(name, 1)
        length = f"{count:g} {name}{'s' * (count != 1)}"
        if self.unit == "month" or not self.slots or self.size == WEEK:
            return length
        days, clocks = (sorted(set(part.tolist())) for part in np.divmod(self.slots, DAY))
        if self.size == DAY and days == [0, 1, 2, 3, 4]:
            return "1 weekday"
        first, last = (f"{c // HOUR:02}:{c % HOUR // 60:02}" for c in (clocks[0], clocks[-1]))
        on = f" on {' '.join(calendar.day_abbr[day] for day in days)}" * (len(days) < 7)
        return length + on + f" from {first} to {last}" * (self.size < DAY)

    @property
    def _stride(self) -> int:
        return int(self.size) if self.unit == "month" else 1

    def _slot(self, places: NDArray[np.integer]) -> Times:
        """The time of each slot, as counted from 1970."""
        cycles, which = np.divmod(places, len(self.slots))
        if self.unit == "second":
            return MONDAY + (cycles * WEEK + np.take(self.slots, which)) * _SECOND
        years, month = np.divmod(cycles, len(self.months))
        months = (12 * years + np.take(self.months, month)).astype("M8[M]")
        days = [day.within(months) for day in self.slots]
        return np.choose(which, days).astype("M8[us]")

    def _places(self, times: Times) -> NDArray[np.float64]:
        """The count of the slot that each time is within half a step of."""
        count = len(self.slots)
        if self.unit == "second":
            weeks, rest = np.divmod((times - MONDAY) / _SECOND, WEEK)
            before = weeks.astype(int) * count + np.searchsorted(self.slots, rest, "right") - 1
        else:
            first, last = (t.astype("M8[Y]").astype(int) for t in (times.min(), times.max()))
            yearly = count * len(self.months)
            around = np.arange((first - 1) * yearly, (last + 2) * yearly)
            before = around[np.searchsorted(self._slot(around), times, "right") - 1]
        late, early = times - self._slot(before), self._slot(before + 1) - times
        is_open = np.minimum(late, early) / _SECOND <= (self.seconds or 0) / 2
        return before + np.where(is_open, early < late, 0.5)


def usual_gap(ticks: NDArray[np.float64], follows: NDArray[np.bool_]) -> float:
    """The median gap before those rows that follow the one above, in the same series."""
    gaps = np.diff(ticks)[follows[1:]]
    return float(f"{np.quantile(gaps, 0.5, method='lower') if gaps.size else 1:.9g}")


def spelt(time: Any) -> str | float:
    """A time as a user would write it."""
    if isinstance(time, np.datetime64):
        return str(pd.Timestamp(time)).removesuffix(" 00:00:00")
    return int(time) if time.is_integer() else float(time)
