"""No task is tested on what it trains on."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lstm_jax.tasks.real.classify import Classify
from lstm_jax.tasks.real.piano_roll import PianoRoll
from lstm_jax.tasks.real.series.forecast import Forecast
from lstm_jax.tasks.real.series.regress import Regress
from lstm_jax.tasks.splits import at_random, by_label, in_order, key_of, split_examples


@given(st.lists(st.integers(0, 60)), st.lists(st.integers(30, 90)), st.integers(0, 2))
def test_equal_examples_share_a_split_and_none_is_lost(more, tested, way):
    keys, notes = [*range(30), *more, *tested], []
    divide = [in_order, at_random, by_label([key % 2 for key in keys])][way]
    rows = split_examples(keys, divide, 0.2, 0.2, "things", notes, {"test": len(tested)})
    found = [{keys[row] for row in own} for own in rows.values()]
    assert all(found) and sum(map(len, found)) == len(set(keys))
    repeats = sum(key in tested for key in more)
    assert sum(map(len, rows.values())) == len(keys) - repeats
    assert [note.split()[0] for note in notes] == [str(repeats)] * bool(repeats)
    assert not tested or found[2] == set(tested)


def test_a_key_is_of_values_and_shape():
    assert key_of(np.array([-0.0, np.nan])) == key_of(np.array([0.0, -np.nan]))
    assert key_of(np.zeros((1, 2))) != key_of(np.zeros((2, 1)))
    assert key_of(np.array(["a", "bc"], object)) != key_of(np.array(["ab", "c"], object))


@pytest.mark.parametrize("same_test_file", [False, True])
def test_texts_that_the_model_reads_alike_share_a_split(tmp_path, same_test_file):
    ends = ["", " AND", " and then", " and so"]
    rows = [(f"w{i} and{end}", i % 2) for end in ends for i in range(40)]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(path := str(tmp_path / "x.csv"))
    task = Classify(path, path if same_test_file else None, tokens="words", max_length=2).load()
    assert [len(set(own % 40)) for own in task.data["splits"].values()] == [28, 6, 6]
    assert any(note.startswith("160 sequences are also") for note in task.notes) == same_test_file


def test_a_files_own_splits_lose_their_copies_of_later_pieces(tmp_path):
    a, b, c = ([[note]] * length for note, length in ((60, 2), (61, 3), (62, 4)))
    splits = {"train": [c, a, b], "valid": [b, c], "test": [c]}
    (tmp_path / "x.json").write_text(json.dumps(splits))
    task = PianoRoll(str(tmp_path / "x.json")).load()
    assert [own["lengths"].tolist() for own in task.data.values()] == [[2], [3], [4]]
    assert task.notes[0].startswith("3 pieces are also")


def test_files_are_cut_at_one_time(tmp_path):
    paths = str(tmp_path / "long.csv"), str(tmp_path / "short.csv")
    for path, days in zip(paths, (200, 100), strict=True):
        pd.DataFrame({"t": range(days), "y": np.sin(range(days))}).to_csv(path)

    def ends(**settings):
        task = Forecast(paths, "t", "y", context=4, horizon=2, **settings).load()
        times = pd.Series(task.source.times).groupby([task.source.owners, task.data["parts"]])
        return times.max().tolist(), task.notes

    times, (note,) = ends()
    assert times == [139, 169, 199, 99] and "'short', have no row in the test split" in note
    assert ends(split_each_file=True) == ([139, 169, 199, 69, 84, 99], [])


def test_the_test_has_every_window_of_a_long_series(tmp_path):
    y = np.random.default_rng(0).normal(size=30_000)
    pd.DataFrame({"t": range(len(y)), "y": y}).to_parquet(path := str(tmp_path / "x.parquet"))
    task = Forecast(path, "t", "y", context=2, horizon=1, train_until=0.1, validate_until=0.2)
    wanted = np.mean(np.diff(y)[5999:] ** 2) / y[:3000].var()
    assert task.load().baseline()["naive.mse"] == pytest.approx(wanted, 1e-5)


def test_the_baseline_of_a_regression_is_each_series_own_mean(tmp_path):
    flows = np.random.default_rng(0).exponential([[1], [5], [20]], (3, 100))
    rows = [(b, t, t % 3, flows[b, t]) for b in range(3) for t in range(100)]
    pd.DataFrame(rows, columns=["basin", "t", "rain", "q"]).to_csv(path := str(tmp_path / "x.csv"))
    task = Regress(path, "t", "q", id="basin", inputs="rain", context=4, horizon=4).load()
    errors = flows[:, 85:] - flows[:, :70].mean(1, keepdims=True)
    wanted = np.mean(1 - np.mean(errors**2, 1) / flows[:, 85:].var(1))
    assert task.baseline()["nse"] == pytest.approx(wanted, abs=1e-5)
    table = task.report(lambda xs: (None, xs[..., :1])).files["errors"].set_index("method")
    assert table.mae["mean"] == pytest.approx(abs(errors).mean(), 1e-4)
