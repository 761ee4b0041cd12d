"""`lstm-jax data`: how a table is read."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lstm_jax.data.location import find_data
from lstm_jax.data.series import Columns, read_series
from lstm_jax.data.step import spelt
from lstm_jax.data.table import Reading
from lstm_jax.data.table.table import option
from lstm_jax.run.errors import RunError


def describe(
    file: str, time: Sequence[str], target: str, id: str | None, options: dict[str, Any]
) -> dict[str, Any]:
    """`first` and `last` are the earliest and latest values that the target has."""
    try:
        series = read_series(find_data(file), Columns(time, id, [target]), Reading(**options))
    except ValueError as error:
        raise RunError(str(error)) from error
    step, values = series.step(), series.values[target]
    present = values.iloc[np.argsort(series.times, kind="stable")].dropna().tolist() or [None]
    even = series.is_even(step)
    absent = np.maximum(series.gaps(step).round() - 1, 0) * even
    return {
        "rows": len(values),
        "series": len(series.names),
        "missing": int(values.isna().sum()),
        "start": spelt(series.times.min()),
        "end": spelt(series.times.max()),
        "step": str(step),
        "even": even,
        "repeated": int(series.repeats.sum()),
        "gaps": int(np.count_nonzero(absent)),
        "absent": int(absent.sum()),
        "first": present[0],
        "last": present[-1],
        "min": min(present),
        "max": max(present),
        "notes": [*dict.fromkeys(series.notes), *_suspected_codes(values, target)],
    }


def in_words(found: dict[str, Any], target: str) -> str:
    """What `describe` found."""
    gaps = f"{found['gaps']:,}, in which {found['absent']:,} steps are absent"
    lines = {
        "rows": f"{found['rows']:,}" + f", of {found['series']:,} series" * (found["series"] > 1),
        "time": f"from {found['start']} to {found['end']}",
        "step": found["step"] if found["even"] else f"uneven, with a median of {found['step']}",
        "repeated": f"{found['repeated']:,} times",
        "gaps": gaps if found["gaps"] else "none" if found["even"] else "not counted",
        "target": f"{target}, first {found['first']} and last {found['last']}",
        "range": f"from {found['min']} to {found['max']}",
        "missing": f"{found['missing']:,} values",
    }
    notes = [f"note: {note}" for note in found["notes"]]
    return "\n".join([*(f"{name:<9} {text}" for name, text in lines.items()), *notes])


def _suspected_codes(values: pd.Series, target: str) -> Iterator[str]:
    """An extreme that stands apart, and repeats or is all nines, such as -200 or 9999."""
    counts = values.value_counts().sort_index()
    for ordered in (counts, counts[::-1]) if len(counts) > 1 else ():
        code, nearest, farthest = ordered.index[[0, 1, -1]]
        nines = re.fullmatch(r"-?9\.?9[9.]*", f"{code:.15g}")
        repeats = code != 0 and ordered.iloc[0] > 1 and len(counts) > 2
        apart = abs(code - nearest) > abs(nearest - farthest) or code < 0 <= nearest
        if apart and (nines or repeats):
            yield (
                f"{target!r} is {code:.15g} in {ordered.iloc[0]:,} of its rows, apart from all "
                f"other values; if that stands for a missing value, add it to {option('missing')}"
            )
