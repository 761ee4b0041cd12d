"""Times as a file writes them: on its own clock, with any offset from UTC, or as periods."""

import datetime
import functools
import zoneinfo
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Times = NDArray[Any]
"""Of `datetime64[us]` or `float64`."""
Zone = str | datetime.tzinfo

SUMMER_TIMES = ("America/New_York", "Europe/London", "Australia/Sydney")
"""A zone for each of the usual sets of dates on which clocks change."""
# Where several zones explain a file's offsets, these are the likelier.
_LIKELY = (
    *SUMMER_TIMES,
    *("Europe/Berlin", "Europe/Athens", "America/Chicago", "America/Denver", "America/Los_Angeles"),
)
_MOST_CHANGES, _SAMPLES = 400, 50


class Stamps(NamedTuple):
    """The time of each row.

    Attributes:
        times: As the file's clock shows them.
        offsets: How far that clock is ahead of UTC, if the file says.
        spelling: If they are weeks, months or quarters, a format for `pd.Period.strftime`.
    """

    times: Times
    offsets: Times | None = None
    spelling: str | None = None

    @classmethod
    def at(cls, instants: Times, zone: Zone) -> Self:
        """Those instants, on the clock of a zone."""
        local = pd.DatetimeIndex(instants, tz="UTC").tz_convert(zone).tz_localize(None)
        return cls(local.to_numpy("M8[us]"), local.to_numpy("M8[us]") - instants)

    @classmethod
    def shown(cls, times: Times, zone: Zone) -> Self:
        """When the clock of a zone first shows those times, or else has passed them."""
        first = np.ones(len(times), bool)
        zoned = pd.DatetimeIndex(times).tz_localize(zone, first, "shift_forward")
        return cls.at(zoned.tz_convert(None).to_numpy("M8[us]"), zone)

    @property
    def instants(self) -> Times:
        """In UTC, if the file has offsets."""
        return self.times if self.offsets is None else self.times - self.offsets

    def on_clock(self, zone: str | None) -> Times:
        """As the clock of a zone shows them, or that of the file."""
        if zone in (None, "UTC"):
            return self.instants if zone else self.times
        return self.at(self.instants, str(zone)).times

    def take(self, rows: Any) -> Self:
        """Those rows."""
        offsets = None if self.offsets is None else self.offsets[rows]
        return self._replace(times=self.times[rows], offsets=offsets)

    def zone(self) -> Zone | None:
        """One that gives all the offsets, if any does. An offset that never changes is its own."""
        if self.offsets is None or not len(self.offsets):
            return "UTC"
        if (self.offsets == self.offsets[0]).all():
            return datetime.timezone(self.offsets[0].item())
        order = np.argsort(self.instants, kind="stable")
        changes = np.flatnonzero(np.diff(self.offsets[order]))
        if len(changes) > _MOST_CHANGES:
            return None
        spread = np.linspace(0, len(order) - 1, _SAMPLES).astype(int)
        rows = order[np.concatenate([changes, changes + 1, spread])]
        return _zone_with(tuple(self.instants[rows].tolist()), tuple(self.offsets[rows].tolist()))

    def moved(self, times: Times, clock: str | None, sources: Times, owners: Times) -> Self:
        """New `times`, on that `clock`, with the offsets that their series would have then.

        Each is of the series of the row in `sources`. The rows are sorted by their `owners`.
        """
        instants = times if clock in (None, "UTC") else self.shown(times, str(clock)).instants
        if self.offsets is None:
            return self._replace(times=instants)
        offsets = self.offsets[sources]  # These stay where no zone explains them.
        zones = [(self.zone(), np.arange(len(times)))]
        if zones[0][0] is None:
            rows, new = (np.unique(o, return_index=True)[1] for o in (owners, owners[sources]))
            each = dict(zip(owners[rows], np.split(np.arange(len(owners)), rows[1:]), strict=True))
            zones = [
                (self.take(each[owners[sources[own[0]]]]).zone(), own)
                for own in np.split(np.arange(len(times)), new[1:])
            ]
        for zone, own in zones:
            if zone is not None:
                offsets[own] = (self.at if clock else self.shown)(instants[own], zone).offsets
        return self._replace(times=instants + offsets if clock else times, offsets=offsets)

    def written(self) -> Any:
        """For a column of a table."""
        if self.times.dtype.kind != "M":
            return self.times.astype(np.int64) if (self.times % 1 == 0).all() else self.times
        if self.spelling:
            codes, days = pd.factorize(self.times)
            dates = pd.DatetimeIndex(days)
            texts = (dates.to_period("Q") if "%q" in self.spelling else dates).strftime(
                self.spelling
            )
            return np.asarray(texts, np.int64 if texts.str.isdigit().all() else object)[codes]
        if self.offsets is None:
            return self.times
        utc = pd.DatetimeIndex(self.instants, tz="UTC")
        if zone := self.zone():
            return utc.tz_convert(zone)
        column = np.empty(len(utc), object)
        for offset in np.unique(self.offsets):
            own = self.offsets == offset
            column[own] = utc[own].tz_convert(datetime.timezone(offset.item())).astype(str)
        return column


@functools.lru_cache(maxsize=256)
def _zone_with(instants: tuple[Any, ...], offsets: tuple[Any, ...]) -> Zone | None:
    moments = [instant.replace(tzinfo=datetime.UTC) for instant in instants]
    for name in sorted(_zone_names(), key=lambda name: (name not in _LIKELY, name)):
        zone = zoneinfo.ZoneInfo(name)
        if all(m.astimezone(zone).utcoffset() == o for m, o in zip(moments, offsets, strict=True)):
            return zone
    return None


@functools.cache
def _zone_names() -> list[str]:
    return [name for name in zoneinfo.available_timezones() if "/" in name]
