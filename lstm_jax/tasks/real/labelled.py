"""From labelled sequences to a classifier's inputs, scaled or numbered as training's were."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import regex  # type: ignore[import-untyped]

from lstm_jax.data.sequences import Sequences
from lstm_jax.data.table import Reading, labels, read_table
from lstm_jax.data.tokens import Unit, vocabulary

# The \w of the standard library would cut a word at each vowel sign, as in Hindi.
_WORDS = regex.compile(r"\w+|[^\w\s]")


def read_texts(
    path: Path, text: str, label: str | None, unit: Unit, reading: Reading, notes: list[str]
) -> Sequences:
    """The tokens of the column `text`. Without a column `label`, each text is its own label."""
    table = read_table(path, [text] if label is None else [label, text], reading)
    texts = table.cells[text]
    table.refuse(text, texts == "", "has nothing to classify")
    # Spellings that look the same must be the same tokens.
    plain = texts.str.normalize("NFC").str.replace("[\u00a0\u202f]", " ", regex=True)
    pieces = (_WORDS.findall(t.lower()) if unit == "words" else list(t) for t in plain)
    names = texts if label is None else labels(table, label)
    notes += table.notes
    return Sequences.of([np.array(piece, object) for piece in pieces], list(names))


def fit(every: Sequences, training: np.ndarray, unit: Unit) -> dict[str, Any]:
    """The classes of the `training` sequences, and their tokens or each channel's scaler."""
    names = set(np.take(every.labels or [], training).tolist())
    classes = sorted(names, key=lambda name: (name.isdigit() * len(name), name))
    steps = every.steps[np.isin(np.arange(len(every.lengths)), training).repeat(every.lengths)]
    if steps.dtype == object:
        # Words seen only once stay unknown, so that training meets the unknown token.
        return {"classes": classes, "tokens": vocabulary([steps.tolist()], 1 + (unit == "words"))}
    channels = pd.DataFrame(steps.reshape(-1, steps.shape[-1]))
    deviation = channels.std(ddof=0).where(channels.max() > channels.min(), 1)
    moments = {"mean": channels.mean().fillna(0).tolist(), "deviation": deviation.tolist()}
    return {"classes": classes, "shape": list(steps.shape[1:]), **moments}


def arrays(sequences: Sequences, fitted: dict[str, Any], max_length: int) -> dict[str, Any]:
    """What a batch is gathered from. An unknown token is 0, as is a missing number."""
    steps = sequences.steps
    if (steps.dtype == object) != ("tokens" in fitted):
        raise ValueError("the run and the file are not both of text, or both of numbers")
    if "tokens" in fitted:
        steps = pd.Index(fitted["tokens"]).get_indexer(pd.Index(steps)).astype(np.int32) + 1
    elif list(steps.shape[1:]) != fitted["shape"]:
        raise ValueError(f"expected steps of shape {fitted['shape']}; got {list(steps.shape[1:])}")
    else:
        steps = np.nan_to_num((steps - fitted["mean"]) / fitted["deviation"]).astype(np.float32)
    lengths = np.minimum(sequences.lengths, max_length)
    places = np.arange(lengths.max(), dtype=np.int32)
    return {"steps": steps, "starts": sequences.starts, "lengths": lengths, "places": places}
