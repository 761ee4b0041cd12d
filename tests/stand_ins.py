"""Generated files with the names, columns and dates that the shipped configs expect."""

import json

import ncompress
import numpy as np
import pandas as pd
import soundfile

from lstm_jax.data.public import sources
from lstm_jax.data.table.table import as_tuple
from lstm_jax.run.config.sections import load_config

DATES = {
    "series/airline-passengers.csv": ("1949", "1961", "MS"),
    "series/monthly-sunspots.csv": ("1900", "1984", "MS"),
    "series/ETTh1.csv": ("2017-04", "2018-03", "12h"),
    "camels/01031500_lump_cida_forcing_leap.txt": ("1999", "2015", "D"),
    "camels/01031500_05_model_output.txt": ("1999", "2015", "D"),
}


def tones(text, random, rate=8000):
    """Each of the letters a, b and c is a beep of its own pitch, with a pause after it."""
    times = np.arange(rate // 10) / rate
    beeps = [np.sin(2 * np.pi * 500 * (ord(c) - 96) * times) * (times < 0.06) for c in text]
    return 0.5 * np.concatenate(beeps) + 1e-3 * random.normal(size=len(text) * len(times))


def write_speech(table, texts):
    random, names = np.random.default_rng(0), [f"{i}.wav" for i in range(len(texts))]
    for name, text in zip(names, texts, strict=True):
        soundfile.write(table.with_name(name), tones(text, random), 8000)
    pd.DataFrame({"audio": names, "text": texts}).to_csv(table, index=False)


def write_stand_ins(config, root):
    task, random = load_config(config).task, np.random.default_rng(0)
    join = getattr(task, "join", None)
    settings = (getattr(task, key, None) for key in ("path", "test_path", "labels"))
    names = [name for setting in (*settings, join and join.path) for name in as_tuple(setting)]
    for name in filter({*sources(), "speech.csv", "seq2seq/fra.txt"}.__contains__, names):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.startswith("jsb"):
            pieces = random.integers(40, 80, (3, 4, 30, 3)).tolist()
            path.write_text(json.dumps(dict(zip(("train", "valid", "test"), pieces, strict=True))))
        elif name.startswith("fsdd"):
            path.mkdir()
            for take in range(15):
                soundfile.write(path / f"{take % 3}_a_{take}.wav", tones("ab", random), 8000)
        elif name == "speech.csv":
            write_speech(path, ["ab", "ba"] * 5)
        elif name.endswith(".Z"):
            strokes = (f".PEN_DOWN\n0 0\n{x} 30\n" for x in random.permutation(20))
            segments = (f'.SEGMENT DIGIT {i} ? "{i % 3}"\n' for i in range(20))
            path.write_bytes(ncompress.compress("".join([*strokes, *segments]).encode()))
        elif name.startswith("seq2seq"):
            path.write_text("".join(f"{i}\tN {i % 3}\n" for i in range(10, 50)))
        elif name.endswith(".json"):
            path.write_text(json.dumps({n: [["2014-01-20", "2014-01-21"]] for n in task.path}))
        elif name.endswith(".ts"):
            lines = (f"{random.random()},1,2:3,4,5:{row % 3}\n" for row in range(30))
            path.write_text("@classLabel true 0 1 2\n@data\n" + "".join(lines))
        elif not name.startswith(("text", "ptb")):
            joined = join.columns if join else ()
            own = [column for role in task.roles for column in role if column not in joined]
            time, columns = (join.time, joined) if join and name == join.path else (task.time, own)
            start, end, step = DATES.get(name, ("2014-01", "2014-02", "h"))
            dates = pd.date_range(start, end, freq=step)
            parts = [dates] if isinstance(time, str) else [dates.year, dates.month, dates.day]
            table = dict(zip(as_tuple(time), parts, strict=True))
            table |= {column: random.normal(size=len(dates)) for column in columns}
            pd.DataFrame(table).to_csv(path, index=False)
