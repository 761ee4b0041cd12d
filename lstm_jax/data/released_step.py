"""The steps of a run of format 1, whose weights rest on the rows and times that they gave."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lstm_jax.data.step import DAY, Step, usual_gap
from lstm_jax.data.table.stamps import Times


class ReleasedStep(Step):
    """It has no slots. It may count in weekdays, and finds the day of the month at each use."""

    @classmethod
    def of(cls, times: Times, follows: NDArray[np.bool_]) -> Step:
        """The median gap before those rows that follow the one above."""

        def median(unit: Any) -> Step:
            return cls(usual_gap(cls(1, unit).ticks(times), follows), unit)

        if times.dtype.kind != "M":
            return median("number")
        step, days = median("second"), np.unique(times.astype("M8[D]"))
        if step.size >= 28 * DAY and np.diff(cls(1, "month").ticks(times))[follows[1:]].all():
            dates = pd.DatetimeIndex(days)
            leeway = 3 if len(np.unique(np.diff(days))) <= 1 else 6
            if min(np.ptp(dates.day), np.ptp(dates.days_in_month - dates.day)) <= leeway:
                return median("month")
        if step.size == DAY and len(days) >= 7 and np.is_busday(days).all():
            return median("weekday")
        return step

    def ticks(self, times: Times) -> NDArray[np.float64]:
        if self.unit == "month":
            return times.astype("M8[M]").astype(float) / self.size
        if self.unit == "weekday":
            return np.busday_count("1970-01-01", times.astype("M8[D]")) / self.size
        return super().ticks(times)

    def after(self, times: Times, steps: NDArray[np.integer]) -> Times:
        if self.unit in ("second", "number"):
            return super().after(times, steps)
        days, amounts = times.astype("M8[D]"), (steps * self.size).astype(int)
        if self.unit == "weekday":
            later = np.busday_offset(days, amounts, roll="backward")
        else:
            later = _months_later(days, amounts)
        return np.where(steps == 0, times, later + (times - days))

    @property
    def leeway(self) -> float:
        return 0.25

    @property
    def seconds(self) -> float | None:
        return self.size * DAY if self.unit == "weekday" else super().seconds

    @property
    def season(self) -> int:
        return max(int(5 // self.size), 1) if self.unit == "weekday" else super().season

    @property
    def saved(self) -> list[Any]:
        return [self.size, self.unit]


def _months_later(days: Times, months: NDArray[np.integer]) -> Times:
    date, first = pd.DatetimeIndex(days), days.astype("M8[M]") + months
    last = (first + 1).astype("M8[D]") - 1
    day, length = date.day.to_numpy(), date.days_in_month.to_numpy()
    if (day == length).all():
        return last
    if (day == np.minimum(day.max(), length)).all():
        return np.minimum(first + np.timedelta64(day.max() - 1, "D"), last)
    if (length - day <= 3).all() and np.is_busday(days).all():
        return np.busday_offset(last, 0, roll="backward")
    return np.where(day == length, last, np.minimum(first + (day - 1).astype("m8[D]"), last))
