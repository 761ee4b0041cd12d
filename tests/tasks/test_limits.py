"""One past each limit that the manual gives for a user's data."""

import numpy as np
import pandas as pd
import pytest
from stand_ins import write_speech

import lstm_jax as lj

MANY = [f"label {number}" for number in range(2001)]
SERIES = {"type": "forecast", "time": "t", "target": "y", "context": 4, "horizon": 1}
ZIGZAG = {"sample": 1, "stroke": 1, "x": 0, "y": np.arange(9000) % 2, "text": "a"}


@pytest.mark.parametrize(
    ("task", "columns", "message"),
    [
        (SERIES | {"context": 100_000}, {"t": [1], "y": 1}, "at most 100,000 rows"),
        (SERIES | {"past": "k"}, {"t": range(2001), "y": 1, "k": MANY}, "limit of 200"),
        ({"type": "classify"}, {"text": "a", "label": MANY}, "2 to 2,000 labels"),
        ({"type": "events"}, {"case": MANY, "event": MANY, "time": 1}, "limit is 1,000"),
        ({"type": "handwriting"}, ZIGZAG, "limit is 12,000"),
        ({"type": "text"}, {"a": [chr(0x4E00 + n) for n in range(16_385)]}, "16,384 distinct"),
        ({"type": "speech"}, None, "1 to 4,000 characters"),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) and "type" in value else "",
)
def test_it_is_refused_by_name(tmp_path, task, columns, message):
    path = tmp_path / "data.csv"
    if columns is None:
        write_speech(path, ["a"])
        path.write_text(f"audio,text\n0.wav,{'a' * 4001}\n")
    else:
        pd.DataFrame(columns).to_csv(path, index=False)
    config = {"task": task | {"path": path}, "model": {"cell": {"type": "gru", "features": 2}}}
    with pytest.raises(lj.RunError, match=message):
        lj.train(config, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
