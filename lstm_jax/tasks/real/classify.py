"""Giving a whole sequence one label."""

import dataclasses
from collections import Counter
from pathlib import Path
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import regex  # type: ignore[import-untyped]
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.service import Input, Service, Values
from lstm_jax.core.types import Count
from lstm_jax.data.location import find_data
from lstm_jax.data.sequences import Sequences, read_arrays, read_ts
from lstm_jax.data.table import labels, read_table
from lstm_jax.data.table.labels import folded
from lstm_jax.tasks.application import (
    Answer,
    Application,
    Net,
    Report,
    Request,
    Share,
    confusion,
    finite,
    in_batches,
    mapped,
    side_by_side,
)
from lstm_jax.tasks.exhibits import Confusion
from lstm_jax.tasks.scores import accuracy, cross_entropy
from lstm_jax.tasks.task import TASKS, Batch, HeldOut, Scores, Split

MAX_CLASSES = 2000
MAX_TOKENS = 20_000
_VALUES_PER_BATCH = 2**20
# The \w of the standard library would cut a word at each vowel sign, as in Hindi.
_WORDS = regex.compile(r"\w+|[^\w\s]")


@TASKS.register("classify")
class Classify(Application):
    """Label sequences of numbers, frames or text. The logits of all steps are averaged.

    Attributes:
        path: A `.ts` file, an `.npz` file, or a table with the columns `text` and `label`.
        test_path: A file of the same kind. Without one, the share `test` of `path` is held out.
        tokens: What one step of a text is. Words are in lower case.
        flatten: Whether each step's array becomes a vector. For `conv_lstm` it must not.
        max_length: A longer sequence is cut to its start.
    """

    path: str
    test_path: str | None = None
    validation: Share = 0.15
    test: Share = 0.15
    text: str = "text"
    label: str = "label"
    tokens: Literal["characters", "words"] = "characters"
    flatten: bool = True
    max_length: Count = 2000

    objective = "cross_entropy"

    @property
    def vocabulary(self) -> int | None:
        return len(self.fitted["tokens"]) + 1 if "tokens" in self.fitted else None

    @property
    def output_size(self) -> int:
        return len(self.fitted["classes"])

    def load(self) -> Self:
        notes: list[str] = []
        paths = [find_data(name) for name in (self.path, self.test_path) if name]
        files = [self._read(path, notes, labelled=True) for path in paths]
        if len({(file.steps.shape[1:], file.steps.dtype == object) for file in files}) > 1:
            raise ValueError(f"the steps in {paths[0]} and {paths[1]} are not of one shape")
        names = [label for file in files for label in file.labels or ()]
        if files[0].steps.dtype == object:  # Typed labels vary in case, while a and A are classes.
            spellings = {folded(name): name for name in reversed(names)}
            names = [spellings[folded(name)] for name in names]
        lengths = np.concatenate([file.lengths for file in files])
        every = Sequences(np.concatenate([file.steps for file in files]), lengths, names)
        rows = self._splits(names, len(files[0].lengths))
        task = dataclasses.replace(self, fitted=self.fitted or self._fit(every, rows["training"]))
        classes = pd.Index(task.fitted["classes"]).get_indexer(pd.Index(names)).astype(np.int32)
        if classes.min() < 0:
            raise ValueError(f"the label {names[classes.argmin()]!r} is not in the training split")
        data = task._arrays(every) | {"classes": classes, "rows": rows}
        return dataclasses.replace(task, data=data, source=len(files[0].lengths), notes=notes)

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        rows = jnp.asarray(self.data["rows"]["training"])
        return _batch(self.data, jax.random.choice(key, rows, (batch_size,)))

    def held_out(self, split: Split) -> HeldOut:
        rows = jnp.asarray(self.data["rows"][split])
        return in_batches(len(rows), _rows(self.data), lambda items: _batch(self.data, rows[items]))

    def score(self, predictions: Array, batch: Batch) -> Scores:
        logits = _pooled(predictions, batch)
        return {
            "cross_entropy": cross_entropy(logits, batch.targets, batch.scored),
            "accuracy": accuracy(logits, batch.targets, batch.scored),
        }

    def baseline(self) -> dict[str, float]:
        """The classes' frequencies in the training split."""
        training, test = (self.data["classes"][self.data["rows"][s]] for s in ("training", "test"))
        shares = np.bincount(training) / len(training)
        return {
            "cross_entropy": float(-np.log(shares[test]).mean()),
            "accuracy": float(np.mean(test == shares.argmax())),
        }

    def report(self, net: Net) -> Report:
        rows, names = self.data["rows"]["test"], self.fitted["classes"]
        chances, actual = _chances(net, self.data, rows), self.data["classes"][rows]
        counts = confusion(actual, chances.argmax(1), len(names))
        numbers = rows + 1 - self.source * bool(self.test_path)
        columns = [
            ("sequence", numbers),
            *self._verdicts(chances),
            ("actual", np.take(names, actual)),
        ]
        matrix = side_by_side([("actual", names), *zip(names, counts.T, strict=True)])
        return Report(
            {
                "predictions": side_by_side(columns),
                "confusion": matrix,
                "test": Confusion(counts, names),
            }
        )

    def apply(self, net: Net, request: Request) -> Answer:
        """The likeliest label of each sequence in a file, which needs no labels."""
        notes: list[str] = []
        path = request.file or find_data(self.test_path or self.path)
        sequences = self._read(path, notes, labelled=False)
        rows = np.arange(len(sequences.lengths))
        columns = [("sequence", rows + 1)]
        if "tokens" in self.fitted and sequences.labels:
            columns.append((self.text, np.array(sequences.labels, object)))
        verdicts = self._verdicts(_chances(net, self._arrays(sequences), rows))
        return Answer(side_by_side(columns + verdicts), None, notes)

    def service(self) -> Service:
        fitted, tokens = self.fitted, "tokens" in self.fitted

        def run(xp: Any, net: Any, given: Values) -> Values:
            xs, lengths = given["xs"], given["lengths"]
            if not tokens:
                mean, deviation = (xp.asarray(np.float32(fitted[k])) for k in ("mean", "deviation"))
                xs = xp.where(xp.isnan(xs), 0.0, (xs - mean) / deviation)
            logits = xp.sum(net(xs, None, lengths)[1], axis=1)  # Padding gives zeros.
            for _ in range(logits.ndim - 2):
                logits = xp.mean(logits, axis=1)
            return {"logits": logits / xp.astype(lengths[:, None], xp.float32)}

        xs = Input(("batch", "time", *fitted.get("shape", ())), "int32" if tokens else "float32")
        legend = {"classes": fitted["classes"], "max_length": self.max_length}
        legend |= {"tokens": [None, *fitted["tokens"]], "unit": self.tokens} if tokens else {}
        return Service({"xs": xs, "lengths": Input(("batch",), "int32")}, run, legend)

    def _read(self, path: Path, notes: list[str], labelled: bool) -> Sequences:
        """Texts that are not `labelled` are their own labels."""
        if (suffix := path.suffix.lower()) in (".ts", ".npz"):
            read = read_ts(path, self.read.encoding) if suffix == ".ts" else read_arrays(path)
            read = (
                read._replace(steps=read.steps.reshape(len(read.steps), -1))
                if self.flatten
                else read
            )
        else:
            table = read_table(path, [self.label] * labelled + [self.text], self.read)
            texts = table.cells[self.text]
            table.refuse(self.text, texts == "", "has nothing to classify")
            # Spellings that look the same must be the same tokens.
            plain = texts.str.normalize("NFC").str.replace("[\u00a0\u202f]", " ", regex=True)
            pieces = (
                _WORDS.findall(t.lower()) if self.tokens == "words" else list(t) for t in plain
            )
            names = labels(table, self.label) if labelled else texts
            read = Sequences.of([np.array(piece, object) for piece in pieces], list(names))
            notes += table.notes
        if labelled and read.labels is None:
            raise ValueError(f"{path} has no labels; an .npz file holds them as y")
        if cut := np.count_nonzero(read.lengths > self.max_length):
            notes.append(
                f"{path.name}: {cut} sequences are cut to task.max_length, {self.max_length}"
            )
        return read

    def _splits(self, names: list[str], own: int) -> dict[str, np.ndarray]:
        """Each class gives the same shares, alike for every seed, and keeps one to train on."""
        order = np.random.RandomState(0).permutation(own)  # This generator never changes.
        groups = pd.Series(order).groupby([names[row] for row in order])
        rank, size = groups.cumcount().to_numpy(), groups.transform("size").to_numpy()
        place, test = (rank + 0.5) / size, 0 if self.test_path else self.test
        held_out = (place < test + self.validation) & (rank < size - 1)
        rows = {
            "training": order[~held_out],
            "validation": order[held_out & (place >= test)],
            "test": np.arange(own, len(names))
            if self.test_path
            else order[held_out & (place < test)],
        }
        if not 2 <= groups.ngroups <= MAX_CLASSES:
            raise ValueError(f"expected 2 to {MAX_CLASSES:,} labels; got {groups.ngroups:,}")
        if not all(map(len, rows.values())):
            raise ValueError(f"{own} sequences of {groups.ngroups} labels are too few to split")
        return {split: np.sort(numbers).astype(np.int32) for split, numbers in rows.items()}

    def _fit(self, every: Sequences, training: np.ndarray) -> dict[str, Any]:
        names = set(np.take(every.labels or [], training).tolist())
        classes = sorted(names, key=lambda name: (name.isdigit() * len(name), name))
        steps = every.steps[np.isin(np.arange(len(every.lengths)), training).repeat(every.lengths)]
        if steps.dtype == object:
            # Words seen only once stay unknown, so that training meets the unknown token.
            fewest = 2 if self.tokens == "words" else 1
            counts = Counter(steps).most_common(MAX_TOKENS)
            return {
                "classes": classes,
                "tokens": sorted(t for t, count in counts if count >= fewest),
            }
        channels = pd.DataFrame(steps.reshape(-1, steps.shape[-1]))
        deviation = channels.std(ddof=0).where(channels.max() > channels.min(), 1)
        moments = {"mean": channels.mean().fillna(0).tolist(), "deviation": deviation.tolist()}
        return {"classes": classes, "shape": list(steps.shape[1:]), **moments}

    def _arrays(self, sequences: Sequences) -> dict[str, Any]:
        steps, fitted = sequences.steps, self.fitted
        if (steps.dtype == object) != ("tokens" in fitted):
            raise ValueError("the run and the file are not both of text, or both of numbers")
        if "tokens" in fitted:
            steps = pd.Index(fitted["tokens"]).get_indexer(pd.Index(steps)).astype(np.int32) + 1
        elif list(steps.shape[1:]) != fitted["shape"]:
            raise ValueError(
                f"expected steps of shape {fitted['shape']}; got {list(steps.shape[1:])}"
            )
        else:
            steps = np.nan_to_num((steps - fitted["mean"]) / fitted["deviation"]).astype(np.float32)
        lengths = np.minimum(sequences.lengths, self.max_length)
        places = np.arange(lengths.max(), dtype=np.int32)
        return {"steps": steps, "starts": sequences.starts, "lengths": lengths, "places": places}

    def _verdicts(self, chances: np.ndarray) -> list[tuple[str, Any]]:
        best = np.take(self.fitted["classes"], chances.argmax(1))
        return [(self.label, best), ("probability", chances.max(1).astype(float).round(4))]


def _batch(data: dict[str, Any], rows: Array) -> Batch:
    steps, starts, lengths = (jnp.asarray(data[name]) for name in ("steps", "starts", "lengths"))
    inputs = steps.at[starts[rows, None] + data["places"]].get(mode="clip")
    classes = jnp.asarray(data["classes"])[rows] if "classes" in data else None
    return Batch(inputs, classes, jnp.ones(len(rows), bool), lengths[rows])


def _rows(data: dict[str, Any]) -> int:
    values = len(data["places"]) * max(data["steps"].size // len(data["steps"]), 16)
    return min(max(_VALUES_PER_BATCH // values, 1), 256)


def _pooled(logits: Array, batch: Batch) -> Array:
    """The mean over the valid steps, and over any axes of space."""
    assert batch.lengths is not None
    logits = logits.mean(tuple(range(2, logits.ndim - 1)))
    valid = jnp.arange(logits.shape[1]) < batch.lengths[:, None]
    return logits.mean(1, where=valid[..., None])


def _chances(net: Net, data: dict[str, Any], rows: np.ndarray) -> np.ndarray:
    def chances(data: dict[str, Any], rows: Array) -> Array:
        batch = _batch(data, rows)
        return jax.nn.softmax(_pooled(net(batch.inputs, None, batch.lengths)[1], batch))

    return finite(mapped(chances, data, rows, _rows(data)))
