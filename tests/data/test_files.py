"""Sequences, music, films and event logs."""

import io

import mido
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lstm_jax.data import music
from lstm_jax.data.events import read_log
from lstm_jax.data.films import read_clips
from lstm_jax.data.sequences import read_arrays, read_ts
from lstm_jax.data.table import Reading

TS = "# a comment\n@problemName x\n@classLabel true a b\n@data\n1,2,3:4,?,6:a\n\n7:8:b\n"


def test_ts(tmp_path):
    path = tmp_path / "x.ts"
    path.write_text(TS, newline="\r\n")
    steps, lengths, labels = read_ts(path)
    np.testing.assert_array_equal(steps, [[1, 4], [2, np.nan], [3, 6], [7, 8]])
    assert lengths.tolist() == [3, 1] and labels == ["a", "b"]
    for line, message in {"1,2:3:a": "differ", "1:a": "1 channels", "1:x:a": "'x'"}.items():
        path.write_text(TS + line)
        with pytest.raises(ValueError, match=f"line 8.*{message}"):
            read_ts(path)


def test_ts_padding_is_dropped(tmp_path):
    (path := tmp_path / "x.ts").write_text(TS + "?,2,?,NaN:1,?,?,?:a\n")
    assert read_ts(path).lengths.tolist() == [3, 1, 2]
    assert read_ts(path, keep_padding=True).lengths.tolist() == [3, 1, 4]


def test_npz_lengths_are_given_or_follow_from_padding(tmp_path):
    path, x = tmp_path / "x.npz", np.array([[1, 2, np.nan], [np.nan, 4, 5]])
    np.savez(path, X=x, y=[2.0, 1.0])
    steps, lengths, labels = read_arrays(path)
    np.testing.assert_array_equal(steps[:, 0], [1, 2, np.nan, 4, 5])
    assert lengths.tolist() == [2, 3] and labels == ["2", "1"]
    np.savez(path, x=x, lengths=[1, 2])
    np.testing.assert_array_equal(read_arrays(path).steps[:, 0], [1, np.nan, 4])


def test_npz_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "x.npz", x=np.array([[1], [1, 2]], object))
    with pytest.raises(ValueError, match="holds Python objects"):
        read_arrays(tmp_path / "x.npz")


@pytest.mark.parametrize(
    ("saved", "read"),
    [
        ((9, 8, 7), (1, 9, 8, 7, 1)),
        ((9, 8, 7, 3), (1, 9, 8, 7, 3)),
        ((2, 9, 8, 7), (2, 9, 8, 7, 1)),
    ],
)
def test_frames_get_their_missing_axes(tmp_path, saved, read):
    np.savez(tmp_path / "x.npz", np.zeros(saved))
    assert read_clips(tmp_path / "x.npz").shape == read


@given(st.integers(0, 99), st.sampled_from([1, 3, 4, 7]))
def test_a_roll_survives_midi(tmp_path, seed, frames_per_beat):
    roll = np.random.default_rng(seed).random((12, 88)) < 0.1
    roll[-1, 0] = True
    (tmp_path / "x.mid").write_bytes(music.as_midi(roll, frames_per_beat))
    np.testing.assert_array_equal(music.read_midi(tmp_path / "x.mid", frames_per_beat), roll)


@pytest.mark.parametrize(
    ("tracks", "now", "in_format_1"),
    [
        (["on 0, on 4, off 0, off 4"], "########", "#####"),
        (["on 0, off 8", "on 1, off 1"], "########", "##"),
        (["on 4, off 4", "on 0, off 4"], "########", "#####"),
        (["on 0, on 1, off 1, on 2, off 1"], "##..#", "##..#"),
        (["on 0, off 0, on 2, off 1"], "#.#", "#.#"),
        (["press 0, on 0, off 1, lift 2, on 1, off 1"], "###.#", "#...#"),
        (["on 0, off 1, press 1, lift 1, on 0, press 0, lift 1, off 1"], "#..##", "#..##"),
    ],
)
def test_how_long_a_midi_note_sounds(tmp_path, tracks, now, in_format_1):
    def message(text):
        kind, beats = text.split()
        if kind in ("on", "off"):
            return mido.Message(f"note_{kind}", note=60, time=int(beats))
        value = 127 * (kind == "press")
        return mido.Message("control_change", control=64, value=value, time=int(beats))

    tracks = [mido.MidiTrack(map(message, track.split(","))) for track in tracks]
    mido.MidiFile(ticks_per_beat=1, tracks=tracks).save(tmp_path / "x.mid")
    for format_1, expected in ((False, now), (True, in_format_1)):
        roll = music.read_midi(tmp_path / "x.mid", 1, format_1)
        assert "".join(".#"[down] for down in roll[:, 39].tolist()) == expected


def test_middle_c_held_for_two_beats_is_one_note_of_a_second():
    roll = np.zeros((2, 88), bool)
    roll[:, 39] = True
    messages = list(mido.MidiFile(file=io.BytesIO(music.as_midi(roll, 1))))[:-1]
    assert [(m.type, m.note, m.time) for m in messages] == [("note_on", 60, 0), ("note_off", 60, 1)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_log_keeps_the_order_of_simultaneous_events(tmp_path, order):
    rows = ["z,open,1", "a,open,2", "z,check,3", "z,approve,3", "a,close,4", "z,close,5"]
    (tmp_path / "log.csv").write_text("\n".join(["case,event,time", *rows[::order]]))
    log = read_log(tmp_path / "log.csv", "case", "event", ("time",), Reading())
    assert list(log.cases) == list("zzzzaa") and log.times.tolist() == [1, 3, 3, 5, 2, 4]
    assert list(log.events) == ["open", "check", "approve", "close", "open", "close"]
