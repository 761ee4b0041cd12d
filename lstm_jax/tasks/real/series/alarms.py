"""From errors to flagged intervals, and how those compare with labelled windows."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lstm_jax.data.table import Reading, labels, read_timed_table
from lstm_jax.data.table.labels import folded
from lstm_jax.data.text import read_text


def smoothed(errors: np.ndarray, owners: np.ndarray, rows: int) -> np.ndarray:
    """The mean, over each row and those before it, of the largest error among the targets."""
    worst = pd.DataFrame(np.abs(errors)).max(axis=1)
    means = worst.groupby(owners).rolling(rows, min_periods=-(-rows // 2)).mean().to_numpy()
    return np.where(worst.isna(), np.nan, means)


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


def read_windows(path: Path, names: Sequence[str], reading: Reading) -> list[np.ndarray]:
    """For each series, the start and end of its labelled windows, `(count, 2)`.

    The file is a table of `start`, `end` and any `series`, or JSON with pairs by file name.
    """
    if path.suffix.lower() == ".json":
        try:
            pairs = {folded(Path(k).stem): v for k, v in json.loads(read_text(path)).items()}
            return [np.array(pairs[folded(n)], "datetime64[us]").reshape(-1, 2) for n in names]
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            problem = f"must map each series' file to pairs of ISO times; got {error!r}"
            raise ValueError(f"{path} {problem}") from error
    table, starts = read_timed_table(
        path, ["start"], ["end", *["series"] * (len(names) > 1)], reading
    )
    windows = np.stack([starts, read_timed_table(path, ["end"], [], reading)[1]], axis=1)
    if len(names) == 1:
        return [windows]
    owners = np.array([folded(name) for name in labels(table, "series")])
    table.refuse("series", ~np.isin(owners, list(map(folded, names))), "is none of the series")
    return [windows[owners == folded(name)] for name in names]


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
