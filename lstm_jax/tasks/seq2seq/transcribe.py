"""What the tasks that learn by CTC share: recordings in, text out, and no alignment given."""

import abc
import dataclasses
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from annotated_types import Gt, Le
from jaxtyping import Array, PRNGKeyArray

from lstm_jax import ctc
from lstm_jax.core.types import Free, Hypotheses
from lstm_jax.ctc.likelihood import frames_needed
from lstm_jax.data import tokens
from lstm_jax.data.location import find_data
from lstm_jax.data.table import Reading
from lstm_jax.data.tokens import Unit
from lstm_jax.tasks.application import Answer, Beam, Net, Report, Request, Share, finite
from lstm_jax.tasks.buckets import (
    Bucket,
    Most,
    bucketed,
    constant_scores,
    decoded,
    held_outs,
    samplers,
)
from lstm_jax.tasks.exhibits import Alignment, Mark
from lstm_jax.tasks.scores import mean_over
from lstm_jax.tasks.seq2seq import measures
from lstm_jax.tasks.seq2seq.joining import joined
from lstm_jax.tasks.seq2seq.recordings import Medium, Recording, arrays, impossible, numbered
from lstm_jax.tasks.splits import at_random, key_of, split_examples
from lstm_jax.tasks.task import Batch, HeldOut, Sampler, Scores, Split, Task, batchwise

MAX_BYTES = 3 * 2**30
MAX_LABELS = 4000


class Transcribe(Task):
    """Write the text of an example, which is one recording or several of them end to end.

    Attributes:
        path: The file of recordings and their transcripts.
        test_path: A file of the same kind. Without one, the share `test` of `path` is held out.
        validation: The share of the recordings held out for validation.
        test: The share held out for the test, unless there is a `test_path`.
        text: The column of transcripts.
        tokens: What one label of a transcript is.
        join_up_to: The most recordings in an example. They are drawn from its own split.
        stack: How many frames the model takes in one step.
        beam: The width of the prefix search, or None for greedy decoding.
        read: What a file cannot say about itself, such as its encoding.
        buckets: The most groups of similar length in a split. Each is compiled once.
    """

    read: Free[Reading] = dataclasses.field(default_factory=Reading, kw_only=True)
    buckets: Free[Most] = dataclasses.field(default=4, kw_only=True)
    path: Free[str]
    test_path: Free[str | None] = None
    validation: Free[Share] = 0.1
    test: Free[Share] = 0.1
    text: Free[str] = "text"
    tokens: Unit = "characters"
    join_up_to: Free[Annotated[int, Gt(0), Le(20)]] = 1
    stack: Annotated[int, Gt(0), Le(16)] = 2
    beam: Free[Beam | None] = 8

    objective = "ctc_loss"
    fits = keeps_apart = True
    suffix = ".txt"
    options = ("beam", "align")
    rereads = False

    @property
    @abc.abstractmethod
    def medium(self) -> Medium:
        """What the recordings are of."""

    @property
    def output_size(self) -> int:
        return len(self.fitted["labels"]) + 1

    @property
    def examples(self) -> int:
        return sum(count for count, _ in self.samplers())

    def load(self) -> Self:
        notes: list[str] = []
        files = self._files(notes)
        recordings = [recording for file in files for recording in file]
        keys: list[Hashable] = [key_of(recording.frames) for recording in recordings]
        count, shares = len(files[0]), (self.validation, self.test)
        if self.format_1:
            keys[count:] = range(count, len(keys))
        given = {"test": len(keys) - count}
        rows = split_examples(keys, at_random, *shares, "recordings", notes, given)
        texts = [tokens.split(tokens.plain(r.text), self.tokens) for r in recordings]
        if self.join_up_to > 1 and any(" " in text for text in texts):
            texts = [[*text, " "] for text in texts]  # Or joining would glue two words together.
        fitted = self.fitted or {"labels": tokens.vocabulary(texts[i] for i in rows["training"])}
        labels = numbered(texts, fitted["labels"])
        notes += impossible(recordings, labels, rows, self.stack)

        speakers = pd.factorize(np.array([recording.speaker for recording in recordings]))[0]
        examples, numbers = joined(rows, speakers, self.join_up_to)
        data = arrays(recordings, labels, examples)
        buckets = {split: self._bucketed(data, own, split) for split, own in numbers.items()}
        source = texts, [recording.place for recording in recordings]
        data |= {"buckets": buckets}
        return dataclasses.replace(self, fitted=fitted, data=data, source=source, notes=notes)

    def samplers(self) -> list[tuple[int, Sampler]]:
        return samplers(self.batch, self.data["buckets"]["training"])

    def held_outs(self, split: Split) -> list[HeldOut]:
        return held_outs(self.batch, self.data["buckets"][split])

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        return self.samplers()[-1][1](key, batch_size, step)

    def held_out(self, split: Split) -> HeldOut:
        return self.held_outs(split)[-1]

    def batch(self, bucket: Bucket, examples: Array, key: PRNGKeyArray | None = None) -> Batch:
        numbers = jnp.asarray(self.data["examples"])[examples]
        frames = self.data["frames"].gather(numbers, len(bucket.inputs) * self.stack)
        valid = jnp.arange(frames.steps.shape[1]) < frames.lengths[:, None]
        features = jnp.where(valid[..., None], self.medium.features(frames, key), 0)
        steps = features.reshape(len(examples), len(bucket.inputs), -1)
        labels = self.data["labels"].gather(numbers, len(bucket.targets))
        return Batch(steps, labels[:2], jnp.ones(len(examples), bool), self._steps(frames.lengths))

    @batchwise
    def score(self, predictions: Array, batch: Batch) -> Scores:
        labels, counts = batch.targets
        losses, _ = ctc.loss(predictions, labels, batch.lengths, counts)
        best = ctc.greedy(predictions, batch.lengths)
        width = min(labels.shape[1], best.tokens.shape[1])
        right = (best.tokens[:, :width] == labels[:, :width]).all(1) & (best.lengths == counts)
        return {
            "ctc_loss": mean_over(losses, _spellable(batch)),
            "accuracy": mean_over(right.astype(losses.dtype), batch.scored),
        }

    def score_weight(self, batch: Batch, name: str) -> Array | int:
        """A transcript that no path spells has no loss, but it is wrong all the same."""
        return _spellable(batch).sum() if name == "ctc_loss" else super().score_weight(batch, name)

    def baseline(self) -> dict[str, float]:
        """At every step, each label's frequency per step of training."""
        labels, buckets = self.data["labels"], self.data["buckets"]["training"]
        rows = np.unique(self.data["examples"][np.concatenate([b.examples for b in buckets])])
        counts = np.bincount(labels.steps_of(rows).clip(0), minlength=self.output_size)
        counts[0] = max(self._steps(self.data["frames"].lengths[rows]).sum() - counts.sum(), 0)
        return constant_scores(self, np.log1p(counts), lambda batch: batch.inputs)

    def report(self, net: Net) -> Report:
        (texts, places), buckets = self.source, self.data["buckets"]["test"]
        found = self._decoded(net, buckets, self.beam)
        parts = [[i for i in self.data["examples"][example] if i >= 0] for example in found]
        actual = [tokens.join([t for i in own for t in texts[i]], self.tokens) for own in parts]
        written = list(map(self._text, found.values()))
        names = [" + ".join(places[i] for i in own) for own in parts]
        table = pd.DataFrame({"recording": names, "predicted": written, "actual": actual})
        files: dict[str, Any] = {"predictions": table}
        shown = sorted(found, key=lambda example: len(found[example]))[len(found) * 3 // 4]
        true = [t for i in self.data["examples"][shown] if i >= 0 for t in texts[i]]
        if picture := self._aligned(net, shown, numbered([true], self.fitted["labels"])[0]):
            files["test"] = picture
        ours, silence = (
            measures.errors(own, [[text] for text in actual], self.tokens)
            for own in (written, [""] * len(actual))
        )
        return Report(files, ours, silence)

    def predict(self, net: Net, request: Request) -> Answer:
        """A transcript for each recording, or the start and end of each label of a given one."""
        if request.file is None:
            raise ValueError("give a file to transcribe")
        notes: list[str] = []
        recordings = self._read(request.file, False, notes)
        examples = np.arange(len(recordings), dtype=np.int32)
        data = arrays(recordings, [[]] * len(recordings), examples[:, None])
        task = dataclasses.replace(self, data=data)
        if request.align is not None:
            return task._forced(net, request.align, notes)
        found = task._decoded(net, task._bucketed(data, examples), request.beam or self.beam)
        lines = "".join(f"{self._text(labels)}\n" for labels in found.values())
        return Answer(lines, task._aligned(net, 0, found[0]) if request.pictured else None, notes)

    def _files(self, notes: list[str]) -> list[list[Recording]]:
        """The recordings to split, and any that are set apart for the test."""
        paths = [find_data(name) for name in (self.path, self.test_path) if name]
        return [self._read(path, True, notes) for path in paths]

    def _read(self, path: Path, labelled: bool, notes: list[str]) -> list[Recording]:
        recordings, size = [], 0
        for recording in self.medium.recordings(
            path, self.read, self.text if labelled else None, notes
        ):
            if labelled and not 0 < len(recording.text) <= MAX_LABELS:
                raise ValueError(
                    f"{recording.place}: a transcript must have 1 to {MAX_LABELS:,} characters"
                )
            if (size := size + recording.frames.nbytes) > MAX_BYTES:
                raise ValueError(f"the features of {path} pass the limit of 3 GiB")
            recordings.append(recording)
        return recordings

    def _steps(self, frames: Any) -> Any:
        return -(-frames // self.stack)

    def _bucketed(
        self, data: dict[str, Any], examples: np.ndarray, split: str = "test"
    ) -> list[Bucket]:
        frames, labels = (data[n].lengths[data["examples"]].sum(1) for n in ("frames", "labels"))
        return bucketed(examples, self._steps(frames), labels, self.buckets, split)

    def _text(self, labels: Sequence[int]) -> str:
        return tokens.join([self.fitted["labels"][label - 1] for label in labels], self.tokens)

    def _decoded(self, net: Net, buckets: list[Bucket], beam: int | None) -> dict[int, list[int]]:
        """The labels of each example in the `buckets`, in the order of their numbers."""

        def decode(bucket: Bucket, task: Self, examples: Array) -> Hypotheses:
            batch = task.batch(bucket, examples)
            logits = net(batch.inputs, None, batch.lengths)[1]
            if beam is None:
                return ctc.greedy(logits, batch.lengths)
            return jax.tree.map(lambda a: a[:, 0], ctc.beam_search(logits, batch.lengths, beam))

        return decoded(decode, self, buckets)

    def _aligned(self, net: Net, example: int, labels: list[int]) -> Alignment | None:
        """None if no path spells the labels."""
        (bucket,) = self._bucketed(self.data, np.array([example]))

        def align(task: Self, examples: Array) -> Any:
            batch, numbers = task.batch(bucket, examples), task.data["examples"][examples]
            logits = net(batch.inputs, None, batch.lengths)[1]
            frames = task.data["frames"].gather(numbers, len(bucket.inputs) * self.stack)
            chances = 1 - jax.nn.softmax(logits)[0, :, 0]
            return *ctc.align(logits, np.array([labels], int)), chances, frames

        places, score, chances, frames = jax.device_get(jax.jit(align)(self, bucket.examples))
        if score[0] == -np.inf:
            return None
        places, count = places[0].repeat(self.stack)[: frames.lengths[0]], frames.lengths[0]
        held = (np.flatnonzero(places == place) for place in range(len(labels)))
        names = (self.fitted["labels"][label - 1] for label in labels)
        marks = [Mark(name, own[0], own[-1] + 1) for name, own in zip(names, held, strict=True)]
        return self.medium.picture(frames, finite(chances).repeat(self.stack)[:count], marks)

    def _forced(self, net: Net, text: str, notes: list[str]) -> Answer:
        if (count := len(self.data["examples"])) > 1:
            raise ValueError(f"--align takes one recording; the file has {count}")
        split = tokens.split(tokens.plain(text), self.tokens)
        (labels,) = numbered([split], self.fitted["labels"])
        if -1 in labels:
            raise ValueError(f"--align: the model does not know {split[labels.index(-1)]!r}")
        if not 0 < len(labels) <= MAX_LABELS or not (picture := self._aligned(net, 0, labels)):
            raise ValueError(f"--align: the recording cannot hold {len(labels)} labels")
        lines = (f"{mark.start:g}\t{mark.end:g}\t{mark.label}\n" for mark in picture.marks)
        return Answer("".join(lines), picture, notes)


def _spellable(batch: Batch) -> Array:
    """The scored rows whose labels are all known, and few enough for their steps."""
    labels, counts = batch.targets
    needed = frames_needed(labels, jnp.arange(labels.shape[1]) < counts[:, None])
    return (needed <= jnp.asarray(batch.lengths)) & (labels >= 0).all(1) & jnp.asarray(batch.scored)
