"""A damaged file is read, or is refused by one message that names it."""

import datetime
import gzip
import io
import json

import ncompress
import numpy as np
import openpyxl
import pandas as pd
import pytest
import soundfile
from data.mutations import mutants, refusal, replaced
from support import idx

from lstm_jax.data import music, npz
from lstm_jax.data.audio import read_audio
from lstm_jax.data.events import read_log
from lstm_jax.data.films import read_clips
from lstm_jax.data.ink import read_ink
from lstm_jax.data.mnist import read_idx
from lstm_jax.data.pairs import read_pairs
from lstm_jax.data.sequences import read_arrays, read_ts
from lstm_jax.data.series import Columns, read_series, without_gaps, without_repeats
from lstm_jax.data.table import Reading, formats, reader
from lstm_jax.data.text import read_text

DAYS = [datetime.datetime(2021, 12, 27) + datetime.timedelta(days) for days in range(8)]
UNIPEN = b'.COORD X Y\n.SEGMENT WORD 0-1 OK "a"\n.PEN_DOWN\n1 2\n3 4\n.PEN_UP\n9 9\n'
UNIPEN += b'.SEGMENT WORD 2 ? "b"\n.PEN_DOWN\n5 6\n'
BYTES = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)


def saved(save, *arguments, **named):
    save(file := io.BytesIO(), *arguments, **named)
    return file.getvalue()


def table(header, row):
    return "\n".join([header, *(day.strftime(row) for day in DAYS)]).encode()


def workbook():
    book = openpyxl.Workbook()
    for row in [("t", "v"), *((day, day.day / 2) for day in DAYS)]:
        book.active.append(row)
    return saved(book.save)


def sound(kind):
    return saved(soundfile.write, np.sin(np.arange(400)) / 2, 8000, format=kind)


def series(*time):
    def read(path):
        rows = without_repeats(read_series(path, Columns(time, None, ["v"]), Reading()), path)
        assert not pd.isna(rows.times).any()
        return without_gaps(rows, rows.step(), 10, path)

    return read


def ink(path):
    return read_ink(path, Reading(), "text", [])


def pairs(path):
    return read_pairs(path, Reading(), [])


def audio(path):
    assert np.isfinite(read_audio(path, 8000)).all()


SAMPLES = {
    "iso.csv": (series("t"), table("t,v", "%Y-%m-%d,%j.5")),
    "zoned.csv": (series("t"), table("Title\nt;v", '%d.%m.%Y 07:30:00+01:00;"1.%j,5 €"')),
    "parts.txt": (series("y", "m", "d", "h"), table("y m d h v", "%Y %m %d 7 %j")),
    "counted.tsv": (series("t"), table("t\tv", "%w\t%j")),
    "table.xlsx": (series("t"), workbook()),
    "table.parquet": (series("t"), saved(pd.DataFrame({"t": DAYS, "v": range(8)}).to_parquet)),
    "log.csv": (
        lambda path: read_log(path, "case", "event", ("t",), Reading()),
        table("case,event,t", "%Y,%a,%Y-%m-%d %H:%M"),
    ),
    "ink.csv": (ink, table("sample,stroke,x,y,text", "%Y,1,%d,%m,a")),
    "ink.dat": (ink, UNIPEN),
    "ink.Z": (ink, ncompress.compress(UNIPEN)),
    "x.ts": (read_ts, b"@classLabel true a b\n@data\n1,2,3:4,?,6:a\n7:8:b\n"),
    "x.npz": (read_arrays, saved(np.savez, x=BYTES / 2, y=[1.0, 2.0], lengths=[3, 2])),
    "frames.npz": (read_clips, saved(np.savez_compressed, frames=BYTES)),
    "pieces.json": (music.read_pieces, json.dumps([[[60, 64], []], [[21], [108]]]).encode()),
    "piece.mid": (lambda path: music.read_midi(path, 4), music.as_midi(np.eye(5, 88) > 0, 4)),
    **{f"x.{kind}": (audio, sound(kind)) for kind in ("wav", "flac", "ogg", "mp3")},
    "pairs.tsv": (pairs, 'source\ttarget\n"Hi, 2"\tÇa va\nNo\tNon\n'.encode()),
    "words.dict": (pairs, b";;; A note\nread R IY1 D # verb\nread(2)  R EH1 D\n"),
    "text.txt": (read_text, "Größe 😀\r\nsecond line\n".encode()),
    "images": (read_idx, idx(BYTES)),
    "images.gz": (read_idx, gzip.compress(idx(BYTES), mtime=0)),
}
# Each mutant of a table takes 30 ms, and of the others 1 ms.
SLOW = (".csv", ".tsv", "parts.txt", ".xlsx", ".parquet")


@pytest.mark.parametrize("name", SAMPLES)
def test_any_damage_is_read_or_named(tmp_path, name):
    read, content = SAMPLES[name]
    assert refusal(read, tmp_path / name, content) is None
    damaged = mutants(content, 4 if name.endswith(SLOW) else 20)
    messages = [refusal(read, tmp_path / name, mutant) for mutant in damaged]
    assert messages[0], "an empty file was read"


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("counted.tsv", b"361", "\u0663\u00b2".encode(), "is not a number"),
        ("table.xlsx", b"showVerticalScroll", b"x", "is damaged"),
        ("table.xlsx", b"<v>13.5", b"<v>1.x", "is damaged"),
        ("ink.dat", b"WORD 2", b"WORD " + b"9" * 5000, "line 8: expected a segment"),
        ("ink.dat", b"5 6", b"# none", "missing or damaged"),
        ("ink.dat", b"5 6", b"5 1e300", "missing or damaged"),
        ("x.ts", b"7:", b"1e300:", "beyond 1e+30"),
        ("frames.npz", b"(2, 3, 4), }" + b" " * 9, b"(99999999999999,), } ", "is damaged"),
        ("pieces.json", b"60", b"9" * 5000, "is not JSON"),
        ("piece.mid", b"MThd\0\0\0\6", b"MThd\xff\xff\xff\xff", "is cut off"),
        ("piece.mid", b"\0\x90", b"\xff" * 200 + b"\0\x90", "is cut off"),
        ("piece.mid", b"\0\x90", b"\xff" * 5000, "has no end"),
        ("images", b"\x08\3", b"\x08\x41" + bytes(260), "not an IDX file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rare_damage_is_named(tmp_path, name, old, new, message):
    read, content = SAMPLES[name]
    assert message in refusal(read, tmp_path / name, replaced(content, old, new))


@pytest.mark.parametrize(
    ("name", "module", "limit", "value"),
    [
        ("iso.csv", reader, "MAX_BYTES", 99),
        ("iso.csv", reader, "MAX_ROWS", 7),
        ("iso.csv", formats, "MAX_LINE", 12),
        ("table.xlsx", formats, "MAX_BYTES", 9999),
        ("table.parquet", reader, "MAX_ROWS", 7),
        ("x.npz", npz, "MAX_BYTES", 99),
        ("piece.mid", music, "MAX_MIDI_BYTES", 9),
    ],
)
def test_a_lowered_limit_is_named(tmp_path, monkeypatch, name, module, limit, value):
    monkeypatch.setattr(module, limit, value)
    assert "the limit of" in refusal(SAMPLES[name][0], tmp_path / name, SAMPLES[name][1])


@pytest.mark.parametrize("once", [True, False])
def test_a_repeated_text_counts_in_every_row(tmp_path, monkeypatch, once):
    monkeypatch.setattr(reader, "MAX_BYTES", 50_000)
    content = saved(pd.DataFrame({"t": ["a" * 1000] * 99, "v": 1}).to_parquet, use_dictionary=once)
    assert "unpacks to more" in refusal(series("t"), tmp_path / "x.parquet", content)


def test_rows_that_a_sheet_skips_are_not_counted_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "_SHEET_ROWS", 999)
    content = replaced(SAMPLES["table.xlsx"][1], b'<row r="9"', b'<row r="99999999999"')
    assert "more than 999 rows" in refusal(series("t"), tmp_path / "x.xlsx", content)


@pytest.mark.parametrize(
    ("most", "place", "line", "message"),
    [
        (99, 0, b"Title", "has no column"),
        (3, 1, b"day,EUR", "row 2"),
        (20, 9, b"Total,1", "row 10"),
    ],
)
def test_only_so_many_rows_are_no_data(tmp_path, most, place, line, message):
    def padded(count):
        lines = SAMPLES["iso.csv"][1].split(b"\n")
        return b"\n".join(lines[:place] + [line] * count + lines[place:])

    assert refusal(series("t"), tmp_path / "x.csv", padded(most)) is None
    assert message in refusal(series("t"), tmp_path / "x.csv", padded(most + 1))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("iso.csv", b"t,v\n1,1e30\n2,1.1e30\n", "row 3, column 'v': '1.1e30' is beyond"),
        ("x.npz", saved(np.savez, x=[[1, 1.1e30]]), "holds 1.1e+30 at (0, 1)"),
        ("pieces.json", b"[[" + b"[]," * 100_000 + b"[]]]", "2 to 100,000 frames"),
        ("piece.mid", music.as_midi(np.ones((100_001, 1), bool), 4), "100,001 frames"),
        ("x.wav", saved(soundfile.write, np.ones(9), 384_001, format="wav"), "384000 Hz"),
        ("x.wav", saved(soundfile.write, np.ones((9, 33)), 8000, format="wav"), "32 channels"),
        ("x.wav", saved(soundfile.write, [3e38] * 400, 8000, "float", format="wav"), "beyond"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_just_past_a_limit(tmp_path, name, content, message):
    assert message in refusal(SAMPLES[name][0], tmp_path / name, content)
