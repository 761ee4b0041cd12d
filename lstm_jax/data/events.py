"""Event logs: which event happened in which case, and when."""

import bisect
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lstm_jax.data.table import Reading, labels, read_timed_table
from lstm_jax.data.table.labels import folded
from lstm_jax.data.table.stamps import Stamps, Times

_PATHWAY = ("admission", "check-up", "fever", "medicine", "intensive care", "discharge")
_HALF_LIFE_HOURS = 12
_MOST_EVENTS = 40


class Log(NamedTuple):
    """Events by case and then by time. Cases are in the order in which they began.

    Attributes:
        times: In UTC, if the file's clock has `offsets` from it.
    """

    cases: pd.Categorical
    events: pd.Categorical
    times: Times
    notes: list[str]
    offsets: Times | None = None

    def written(self, times: Times, rows: np.ndarray) -> Any:
        """Times that belong with those rows, on the file's clock, for a column of a table."""
        if self.offsets is None:
            return times
        own = Stamps(self.times + self.offsets, self.offsets)
        zone = own.zone()
        offsets = self.offsets[rows] if zone is None else Stamps.at(times, zone).offsets
        return Stamps(times + offsets, offsets).written()


def read_log(path: Path, case: str, event: str, time: tuple[str, ...], reading: Reading) -> Log:
    """Events at one time keep the file's order, or its reverse if the file is newest first."""
    table, stamps = read_timed_table(path, time, [case, event], reading)
    spellings = labels(table._replace(notes=[]), case, exact=True)
    log = Log(spellings, labels(table, event), stamps.instants, table.notes, stamps.offsets)
    return _sorted(log._replace(cases=labels(table, case, exact=_case_counts(log))))


def _case_counts(log: Log) -> bool:
    """Whether ids that differ only in letter case mostly begin as cases do, unlike a slip."""
    if not log.cases.categories.map(folded).has_duplicates:
        return False
    log = _sorted(log)
    firsts = np.flatnonzero(np.diff(log.cases.codes, prepend=-1))
    again, events = pd.Index(map(folded, log.cases[firsts])).duplicated(), log.events.codes[firsts]
    return bool(np.isin(events[again], events[~again]).mean() > 0.5)


def care_pathways(count: int) -> Log:
    """Generated hospital stays, in which only the gaps tell how ill a patient still is.

    A fever raises an inflammation that is never shown, which then halves every 12 hours. While it
    is high, intensive care is likely and events follow quickly. Once it is low, discharge is.
    """
    random, rows = np.random.RandomState(0), []
    for case in range(count):
        hour, level, event = 6.0 * case, 1.0, 0
        for _ in range(_MOST_EVENTS):
            rows.append((f"stay {case + 1}", _PATHWAY[event], hour))
            if event == len(_PATHWAY) - 1:
                break
            level += event == _PATHWAY.index("fever")
            odds = [0, 4 * (level < 0.6), 2, 4 * (level >= 0.6), 6 * (level > 1.3), level < 0.2]
            bounds = list(itertools.accumulate(odds))
            event = bisect.bisect(bounds, random.random_sample() * bounds[-1])
            gap = random.lognormal(np.log(8 / (1 + level)), 1.3)
            hour, level = hour + gap, level * 0.5 ** (gap / _HALF_LIFE_HOURS)
    cases, events, hours = zip(*rows, strict=True)
    times = np.datetime64("2020-01-01", "us") + (np.array(hours) * 3600).astype("timedelta64[s]")
    return _sorted(Log(pd.Categorical(cases), pd.Categorical(events), times, []))


def _sorted(log: Log) -> Log:
    times = pd.Series(log.times).groupby(log.cases.codes)
    before = times.shift()
    newest_first = (log.times < before).sum() > (log.times > before).sum()
    written = np.arange(len(log.times)) * (-1 if newest_first else 1)
    order = np.lexsort((written, log.times, log.cases.codes, times.transform("min")))
    offsets = None if log.offsets is None else log.offsets[order]
    return Log(log.cases[order], log.events[order], log.times[order], log.notes, offsets)
