"""From one line of text to another, with an encoder and a decoder."""

import dataclasses
import reprlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from annotated_types import Ge, Gt, Le
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.data import tokens
from lstm_jax.data.location import find_data
from lstm_jax.data.pairs import Pair, read_pairs
from lstm_jax.data.table.labels import folded
from lstm_jax.data.text import read_text
from lstm_jax.data.tokens import Unit
from lstm_jax.tasks.application import (
    Answer,
    Beam,
    Report,
    Request,
    Share,
    finite,
    mapped,
    split_at_random,
)
from lstm_jax.tasks.buckets import Bucket, Bucketed, bucketed
from lstm_jax.tasks.exhibits import Attended, Attentions
from lstm_jax.tasks.scores import accuracy, cross_entropy
from lstm_jax.tasks.seq2seq import measures
from lstm_jax.tasks.seq2seq.ragged import Ragged
from lstm_jax.tasks.task import TASKS, Batch, Goal, Scores

MAX_LENGTH = 2000
# The first two tokens of either side.
_END, _UNKNOWN = "", "\ufffd"
_PICTURED = 4


@TASKS.register("translate")
class Translate(Bucketed):
    """Turn one line of text into another, learnt from tab-separated pairs.

    Attributes:
        test_path: More pairs. Without it, the share `test` of the sources is held out.
        target_tokens: By default, `tokens`.
        max_length: The most tokens on either side. A longer line is refused.
        beam, length_penalty: Those of the search.
    """

    path: str
    test_path: str | None = None
    validation: Share = 0.05
    test: Share = 0.1
    tokens: Unit = "words"
    target_tokens: Unit | None = None
    max_length: Annotated[int, Gt(0), Le(MAX_LENGTH)] = 200
    beam: Beam = 4
    length_penalty: Annotated[float, Ge(0)] = 1.0

    objective = "cross_entropy"
    # The cross-entropy turns upwards while the decoded targets are still improving.
    goal = Goal("accuracy", maximize=True)
    suffix = ".txt"
    options = ("prompt", "beam", "sample")

    @property
    def vocabulary(self) -> int:
        return len(self.fitted["source"])

    @property
    def output_size(self) -> int:
        return len(self.fitted["target"])

    def load(self) -> Self:
        notes: list[str] = []
        files = [self._read(find_data(name), notes) for name in (self.path, self.test_path) if name]
        pairs = [pair for file in files for pair in file]
        # All targets of a source are in one split, or the test would be on sources already seen.
        keys = [folded(pair.source) for pair in files[0]]
        rows = split_at_random(keys, self.validation, self.test, len(pairs), "different sources")
        sources = [tokens.split(pair.source, self.tokens) for pair in pairs]
        targets = [tokens.split(pair.target, self._target_unit) for pair in pairs]
        fitted = self.fitted or self._fit(sources, targets, rows["training"])
        inputs = Ragged.of(_numbered(sources, fitted["source"]), np.int32)
        outputs = Ragged.of(_numbered(targets, fitted["target"]), np.int32)
        lengths = inputs.lengths, outputs.lengths + 1
        buckets = {split: bucketed(rows[split], *lengths, self.buckets, split) for split in rows}
        data = {"sources": inputs, "targets": outputs, "buckets": buckets}
        if shared := len({folded(pair.source) for pair in pairs[len(keys) :]} & set(keys)):
            notes.append(f"{shared} sources of {self.test_path} are also in {self.path}")
        tested = [pairs[row] for row in rows["test"]]
        return dataclasses.replace(self, fitted=fitted, data=data, source=tested, notes=notes)

    def batch(self, bucket: Bucket, examples: Array, key: PRNGKeyArray | None = None) -> Batch:
        sources = self.data["sources"].gather(examples[:, None], len(bucket.inputs))
        targets = self.data["targets"].gather(examples[:, None], len(bucket.targets))
        with_end = bucket.targets <= targets.lengths[:, None]
        return Batch(sources.steps, targets.steps, with_end, sources.lengths)

    def score(self, predictions: Array, batch: Batch) -> Scores:
        return {
            "cross_entropy": cross_entropy(predictions, batch.targets, batch.scored),
            "accuracy": accuracy(predictions, batch.targets, batch.scored),
        }

    def baseline(self) -> dict[str, float]:
        """The frequencies of the target tokens in training, each counted once more."""
        targets, buckets = self.data["targets"], self.data["buckets"]["training"]
        rows = np.concatenate([bucket.examples for bucket in buckets])
        trained = np.isin(np.arange(len(targets.lengths)), rows).repeat(targets.lengths)
        counts = np.bincount(targets.steps[:-1][trained], minlength=self.output_size)
        counts[0] = len(rows)
        return self._constant_scores(np.log1p(counts), lambda batch: batch.targets)

    def report(self, net: Any) -> Report:
        references: dict[str, list[str]] = {}
        for pair in self.source:
            references.setdefault(pair.source, []).append(pair.target)
        sources, choices = list(references), list(references.values())
        split = [tokens.split(source, self.tokens) for source in sources]
        written = self._written(net, split, Request())
        texts = [tokens.join(target, self._target_unit) for target in written]
        table = {"source": sources, "predicted": texts, "actual": [own[0] for own in choices]}
        shown = np.argsort(list(map(len, split)))[np.arange(1, _PICTURED + 1) * len(split) // 5]
        picture = self._attention(net, [split[i] for i in shown], [written[i] for i in shown])
        files: dict[str, Any] = {"predictions": pd.DataFrame(table)}
        if picture:
            files["test"] = picture
        ours, copying = (
            measures.errors(own, choices, self._target_unit) | measures.overlaps(own, choices)
            for own in (texts, sources)
        )
        return Report(files, ours, copying)

    def apply(self, net: Any, request: Request) -> Answer:
        """A line for each line of the file or the prompt. What follows a tab is ignored."""
        name = request.file or "the input"
        text = read_text(request.file, self.read.encoding) if request.file else request.prompt
        lines = [
            tokens.plain(line.partition("\t")[0]) for line in text.removesuffix("\n").split("\n")
        ]
        split = [self._split(line, self.tokens, name, i) for i, line in enumerate(lines, 1)]
        if not (filled := [source for source in split if source]):
            raise ValueError(f"{name} is empty")
        written = self._written(net, filled, request)
        shown = filled[:_PICTURED], written[:_PICTURED]
        picture = self._attention(net, *shown) if request.pictured else None
        texts = (tokens.join(target, self._target_unit) for target in written)
        content = "".join(f"{next(texts) if source else ''}\n" for source in split)
        return Answer(content, picture, _unknown(split, self.fitted["source"], name))

    @property
    def _target_unit(self) -> Unit:
        return self.target_tokens or self.tokens

    def _read(self, path: Path, notes: list[str]) -> list[Pair]:
        pairs = read_pairs(path, self.read, notes)
        for line, source, target in pairs:
            if max(len(source), len(target)) > self.max_length:
                self._split(source, self.tokens, path, line)
                self._split(target, self._target_unit, path, line)
        return pairs

    def _split(self, text: str, unit: Unit, file: object, line: int) -> list[str]:
        if len(split := tokens.split(text, unit)) > self.max_length:
            raise ValueError(
                f"{file}, line {line}: {len(split):,} {unit} are more than task.max_length, "
                f"{self.max_length}"
            )
        return split

    def _fit(self, sources: list[list[str]], targets: list[list[str]], rows: Any) -> dict[str, Any]:
        # Source words seen only once stay unknown, so that training meets the unknown token.
        source = tokens.vocabulary((sources[row] for row in rows), 1 + (self.tokens == "words"))
        target = tokens.vocabulary(targets[row] for row in rows)
        growth = max(len(targets[row]) / len(sources[row]) for row in rows)
        marks = [_END, _UNKNOWN]
        return {"source": marks + source, "target": marks + target, "growth": growth}

    def _written(self, net: Any, sources: list[list[str]], request: Request) -> list[list[str]]:
        inputs = Ragged.of(_numbered(sources, self.fitted["source"]), np.int32)
        written: list[list[str]] = [[] for _ in sources]
        lengths = inputs.lengths, inputs.lengths
        for bucket in bucketed(np.arange(len(sources)), *lengths, self.buckets):

            def write(inputs: Ragged, rows: Array, width: int = len(bucket.inputs)) -> Any:
                read = inputs.gather(rows[:, None], width)[:2]
                limit = min(int(width * self.fitted["growth"]) + 10, self.max_length + 1)
                if request.sample:
                    key = jax.random.fold_in(jax.random.key(request.seed), rows[0])
                    return net.sample(
                        *read, max_length=limit, key=key, temperature=request.temperature
                    )
                search = {"width": request.beam or self.beam, "length_penalty": self.length_penalty}
                beam = net.beam_search(*read, max_length=limit, **search)
                return jax.tree.map(lambda part: part[:, 0], beam)

            found = mapped(write, inputs, bucket.examples, -(-bucket.rows // 4))
            finite(found.scores)
            for row, target, length in zip(bucket.examples, *found[:2], strict=True):
                written[row] = [self.fitted["target"][token] for token in target[:length]]
        return written

    def _attention(
        self, net: Any, sources: list[list[str]], targets: list[list[str]]
    ) -> Attentions | None:
        def padded(texts: list[list[str]], side: str) -> Any:
            ragged = Ragged.of(_numbered(texts, self.fitted[side]), np.int32)
            return ragged.gather(jnp.arange(len(texts))[:, None], max(map(len, texts)) + 1)

        def weights() -> Array | None:
            read = padded(sources, "source")
            return net.apply(read.steps, padded(targets, "target").steps, read.lengths)[1]

        if (found := jax.device_get(jax.jit(weights)())) is None:
            return None
        panels = zip(found, sources, targets, strict=True)
        return Attentions([Attended(w[: len(t) + 1, : len(s)], s, t) for w, s, t in panels])


def _numbered(texts: Sequence[Sequence[str]], known: Sequence[str]) -> list[list[int]]:
    """A token that is unknown as it is spelt may be known in lower case."""
    numbers = {token: number for number, token in enumerate(known)}
    unknown = numbers[_UNKNOWN]
    return [[numbers.get(t) or numbers.get(t.lower(), unknown) for t in text] for text in texts]


def _unknown(texts: list[list[str]], known: Sequence[str], file: object) -> list[str]:
    """A note on the tokens that the model cannot read, each with the first line it is on."""
    lines: dict[str, int] = {}
    for line, (text, numbers) in enumerate(zip(texts, _numbered(texts, known), strict=True), 1):
        for token, number in zip(text, numbers, strict=True):
            if known[number] == _UNKNOWN:
                lines.setdefault(token, line)
    named = [f"{reprlib.repr(token)} (line {line})" for token, line in list(lines.items())[:10]]
    more = f" and {len(lines) - len(named)} more" * (len(lines) > len(named))
    return [f"{file}: the model does not know {', '.join(named)}{more}"] if lines else []
