"""`lstm-jax data`: how a table is read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lstm_jax.data.location import find_data
from lstm_jax.data.series import Columns, read_series
from lstm_jax.data.step import spelt
from lstm_jax.data.table import Reading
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
        "notes": list(dict.fromkeys(series.notes)),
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
        "missing": f"{found['missing']:,} values",
    }
    notes = [f"note: {note}" for note in found["notes"]]
    return "\n".join([*(f"{name:<9} {text}" for name, text in lines.items()), *notes])
