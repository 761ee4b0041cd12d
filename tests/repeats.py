"""Files in which every example comes three times, and the tasks that read them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile


def write_repeats():
    """Into the working directory. Returns a `task` section for each task, by its type."""
    random, thrice = np.random.RandomState(0), np.tile(np.arange(24), 3)
    labels, words = np.array(list("ab"))[thrice % 2], [f"w{i}x{i % 5}" for i in thrice]
    pd.DataFrame({"text": words, "label": labels}).to_csv("texts.csv")
    for name, rows in {"pairs": thrice, "more": range(20, 30)}.items():
        pd.DataFrame([(f"w{i}", f"t{i % 3}") for i in rows]).to_csv(
            f"{name}.tsv", sep="\t", header=False, index=False
        )
    Path("pieces.json").write_text(json.dumps(random.randint(40, 80, (24, 4, 2))[thrice].tolist()))
    np.savez("clips.npz", frames=random.randint(0, 255, (24, 3, 4, 4, 1)).astype(np.uint8)[thrice])
    events = [(n, e, 9 * i + t * (1 + i)) for n, i in enumerate(thrice) for t, e in enumerate("ab")]
    pd.DataFrame(events, columns=["case", "event", "time"]).to_csv("log.csv")
    for i in range(24):
        soundfile.write(f"{i}.wav", 0.1 * random.randn(800), 8000)
    for name, rows in {"heard": thrice, "more": thrice[20:24]}.items():
        pd.DataFrame({"audio": [f"{i}.wav" for i in rows], "text": "a"}).to_csv(f"{name}.csv")
    points = random.rand(24, 4, 2)[thrice]
    ink = [(n, 0, x, y, "a") for n, own in enumerate(points) for x, y in own]
    pd.DataFrame(ink, columns=["sample", "stroke", "x", "y", "text"]).to_csv("ink.csv")
    table = pd.DataFrame({"t": range(120), "x": random.randn(120), "y": random.randn(120)})
    table.to_csv("long.csv")
    table[:100].to_csv("short.csv")
    series = {"path": ("long.csv", "short.csv"), "time": "t", "target": "y", "context": 4}
    return {
        "classify": {"path": "texts.csv"},
        "translate": {"path": "pairs.tsv", "test_path": "more.tsv", "tokens": "characters"},
        "piano-roll": {"path": "pieces.json", "window": 2},
        "frames": {"path": "clips.npz", "context": 2, "horizon": 1},
        "events": {"path": "log.csv"},
        "speech": {"path": "heard.csv", "test_path": "more.csv", "sample_rate": 8000},
        "handwriting": {"path": "ink.csv"},
        "forecast": {**series, "horizon": 2},
        "regress": {**series, "horizon": 2, "inputs": "x"},
        "anomalies": series,
    }
