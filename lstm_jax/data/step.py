"""The step of a time series, in the unit that keeps it constant."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lstm_jax.data.table.times import Times

DAY = 86_400
_SECONDS = {"second": 1, "weekday": DAY, "month": 30.436875 * DAY}
_NAMED_SECONDS = {"week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
_EPOCH = np.datetime64("1970-01-01", "us")
# Fewer days than this may lack a weekend by chance.
_FEWEST_WEEKDAYS = 7


class Step(NamedTuple):
    """So many seconds, weekdays or months, or a plain number."""

    size: float
    unit: Literal["second", "weekday", "month", "number"]

    @classmethod
    def of(cls, times: Times, follows: NDArray[np.bool_]) -> "Step":
        """The median gap before those rows that follow the one above, in the same series."""

        def median(unit: Any) -> Step:
            gaps = np.diff(cls(1, unit).ticks(times))[follows[1:]]
            size = np.quantile(gaps, 0.5, method="lower") if gaps.size else 1
            return cls(float(f"{size:.9g}"), unit)

        if times.dtype.kind != "M":
            return median("number")
        step, days = median("second"), np.unique(times.astype("datetime64[D]"))
        if step.size >= 28 * DAY and np.diff(cls(1, "month").ticks(times))[follows[1:]].all():
            dates = pd.DatetimeIndex(days)
            # Such as the last working day or the third Friday, but not every thirtieth day.
            leeway = 3 if len(np.unique(np.diff(days))) <= 1 else 6
            if min(np.ptp(dates.day), np.ptp(dates.days_in_month - dates.day)) <= leeway:
                return median("month")
        if step.size == DAY and len(days) >= _FEWEST_WEEKDAYS and np.is_busday(days).all():
            return median("weekday")
        return step

    def ticks(self, times: Times) -> NDArray[np.float64]:
        """Times as a number of steps."""
        if self.unit == "month":
            return times.astype("datetime64[M]").astype(float) / self.size
        if self.unit == "weekday":
            return np.busday_count("1970-01-01", times.astype("datetime64[D]")) / self.size
        if self.unit == "second":
            return (times - _EPOCH) / np.timedelta64(1, "s") / self.size
        return times / self.size

    def after(self, times: Times, steps: NDArray[np.integer]) -> Times:
        """Each time, so many steps later."""
        amounts = steps * self.size
        if self.unit == "number":
            return np.where(steps == 0, times, np.round(times + amounts, 12))
        if self.unit == "second":
            return times + np.round(amounts * 1e6).astype("timedelta64[us]")
        days = times.astype("datetime64[D]")
        if self.unit == "weekday":
            later = np.busday_offset(days, amounts.astype(int), roll="backward")
        else:
            later = _months_later(days, amounts.astype(int))
        return np.where(steps == 0, times, later + (times - days))

    @property
    def seconds(self) -> float | None:
        """About how long it is, unless it is a plain number."""
        return None if self.unit == "number" else self.size * _SECONDS[self.unit]

    @property
    def season(self) -> int:
        """The steps in the shortest natural cycle: a day, a week or a year. 1 if there is none."""
        if self.unit == "second":
            cycles = (cycle / self.size for cycle in (DAY, 7 * DAY, 364 * DAY))
            return next((int(steps) for steps in cycles if steps > 1 and steps.is_integer()), 1)
        return max(int({"month": 12, "weekday": 5, "number": 1}[self.unit] // self.size), 1)

    def __str__(self) -> str:
        if self.unit == "number":
            return f"{self.size:g}"
        units = {"second": _NAMED_SECONDS, "month": {"year": 12}}.get(self.unit, {})
        name = next((name for name in units if self.size % units[name] == 0), self.unit)
        count = self.size / units.get(name, 1)
        return f"{count:g} {name}{'s' * (count != 1)}"


def _months_later(days: Times, months: NDArray[np.integer]) -> Times:
    """On the day of the month that all the `days` keep to, or else each on its own."""
    date, first = pd.DatetimeIndex(days), days.astype("datetime64[M]") + months
    last = (first + 1).astype("datetime64[D]") - 1
    day, length = date.day.to_numpy(), date.days_in_month.to_numpy()
    if (day == length).all():
        return last
    if (day == np.minimum(day.max(), length)).all():
        return np.minimum(first + np.timedelta64(day.max() - 1, "D"), last)
    if (length - day <= 3).all() and np.is_busday(days).all():
        return np.busday_offset(last, 0, roll="backward")
    return np.where(day == length, last, np.minimum(first + (day - 1).astype("m8[D]"), last))


def spelt(time: Any) -> str | float:
    """A time as a user would write it."""
    if isinstance(time, np.datetime64):
        return str(pd.Timestamp(time)).removesuffix(" 00:00:00")
    return int(time) if time.is_integer() else float(time)
