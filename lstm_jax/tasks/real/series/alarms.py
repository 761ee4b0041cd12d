"""From errors to flagged intervals, and how those compare with labelled windows."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lstm_jax.data.table import Reading, labels, read_timed_table
from lstm_jax.data.table.labels import coded, folded
from lstm_jax.data.table.stamps import Stamps, Zone
from lstm_jax.data.text import read_text


def smoothed(errors: np.ndarray, owners: np.ndarray, rows: int) -> np.ndarray:
    """The mean, over each row and those before it, of the largest error among the targets.

    A few errors alone are noisier than the usual mean, so they are shared among half the rows.
    """
    worst = pd.DataFrame(np.abs(errors)).max(axis=1)
    window = worst.groupby(owners).rolling(rows, min_periods=1)
    means = window.sum().to_numpy() / np.maximum(window.count().to_numpy(), -(-rows // 2))
    return np.where(worst.isna(), np.nan, means)


def pasts(present: np.ndarray, owners: np.ndarray, context: int) -> np.ndarray:
    """How many rows back each row's values go, to its series' start or to an empty context."""
    rows, firsts = np.arange(len(owners)), np.searchsorted(owners, owners)
    seen = np.append(0, np.cumsum(present))
    empty = seen[rows] == seen[np.maximum(rows - context, firsts)]
    return rows - np.maximum.accumulate(np.where(empty, rows, 0))


def z_scores(values: np.ndarray, owners: np.ndarray, rows: int) -> np.ndarray:
    """How far each value is from the mean of the `rows` before it, in their deviations."""
    before = pd.DataFrame(values, dtype=float).groupby(owners).shift().groupby(owners)
    window = before.rolling(rows, min_periods=max(rows // 2, 1))
    # The values are standardised, and a flat stretch must not make every change infinite.
    return (values - window.mean().to_numpy()) / np.maximum(window.std(ddof=0).to_numpy(), 1e-3)


def intervals(flagged: np.ndarray, owners: np.ndarray, apart: int) -> np.ndarray:
    """The first and last row of each run of flags. Runs within `apart` rows are one."""
    rows = np.flatnonzero(flagged)
    new = (np.diff(rows, prepend=-np.inf) > apart) | (np.diff(owners[rows], prepend=-1) != 0)
    return np.stack([rows[new], rows[np.roll(new, -1)]], axis=1)


def read_windows(
    path: Path, names: Sequence[str], reading: Reading, zone: Zone | None = "UTC"
) -> list[np.ndarray]:
    """For each series, the start and end of its labelled windows, `(count, 2)`.

    The file is a table of `start`, `end` and any `series`, or JSON with pairs by file name.
    Times that have an offset are given on the clock of `zone`, which is that of the series.
    """
    if path.suffix.lower() == ".json":
        return _from_json(path, names)
    needed = ["series"] * (len(names) > 1)
    table, first = read_timed_table(path, ["start"], ["end", *needed], reading, ["series"])
    last = read_timed_table(path, ["end"], [], reading)[1]
    starts, ends = (
        own.times if own.offsets is None or not zone else Stamps.at(own.instants, zone).times
        for own in (first, last)
    )
    if ends.dtype.kind == "M" and (ends == ends.astype("datetime64[D]")).all():
        with_clock = table.cells["end"].str.contains(":").to_numpy()
        ends = np.where(with_clock, ends, ends + np.timedelta64(1, "D") - np.timedelta64(1, "us"))
    windows = np.stack([starts, ends], axis=1)
    if len(names) == 1 and ("series" not in table.cells or table.cells["series"].nunique() == 1):
        return [windows]
    exact = len(set(map(folded, names))) < len(names)
    owners = coded(labels(table, "series", exact=exact), names)
    strangers = owners < 0
    if len(names) > 1 or strangers.all():
        table.refuse("series", strangers, f"is none of the series, such as {names[0]!r}")
    return [windows[owners == index] for index in range(len(names))]


def _from_json(path: Path, names: Sequence[str]) -> list[np.ndarray]:
    try:
        pairs = {folded(Path(k).stem): v for k, v in json.loads(read_text(path)).items()}
        return [np.array(pairs[folded(n)], "datetime64[us]").reshape(-1, 2) for n in names]
    except KeyError as error:
        raise ValueError(
            f"{path} has no series {error}; without labels, set task.labels=null"
        ) from error
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(
            f"{path} must map each series' file to pairs of ISO times; got {error!r}"
        ) from error


def tally(
    times: np.ndarray, flagged: np.ndarray, windows: np.ndarray, apart: int
) -> dict[str, int]:
    """For one series: the windows that hold a flag, and the intervals with no flag in a window."""
    if times.dtype != windows.dtype:
        raise ValueError("the labelled windows and the series are not both in dates, or in numbers")
    inside = (windows[:, :1] <= times) & (times <= windows[:, 1:])
    hits = flagged & inside.any(axis=0)
    runs = intervals(flagged, np.zeros(len(times)), apart)
    return {
        "windows": int(inside.any(axis=1).sum()),
        "windows_found": int((inside & flagged).any(axis=1).sum()),
        "false_alarms": sum(not hits[first : last + 1].any() for first, last in runs),
    }
