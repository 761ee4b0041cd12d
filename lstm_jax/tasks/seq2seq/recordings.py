"""Recordings and their transcripts, as the arrays that CTC learns from."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.data.table import Reading
from lstm_jax.tasks.exhibits import Alignment, Mark
from lstm_jax.tasks.seq2seq.ragged import Gathered, Ragged
from lstm_jax.tasks.splits import Splits


class Recording(NamedTuple):
    """`place` names it in a message. Only those of one `speaker` are joined."""

    place: str
    frames: np.ndarray
    text: str
    speaker: str = ""


class Medium(Protocol):
    """Sound, or a pen's strokes."""

    def recordings(
        self, path: Path, read: Reading, text: str | None, notes: list[str]
    ) -> Iterator[Recording]:
        """Those of a file, with their transcripts if the column `text` is given."""

    def features(self, frames: Gathered, key: PRNGKeyArray | None) -> Array:
        """What the model reads at each frame, augmented if there is a key."""

    def picture(self, frames: Gathered, chances: np.ndarray, marks: list[Mark]) -> Alignment:
        """Of one example, given each frame's chance of a label and the marks in frames."""


def numbered(texts: list[list[str]], known: list[str]) -> list[list[int]]:
    """From 1, since 0 is the blank. An unknown label is −1, which `ctc.loss` finds impossible."""
    numbers = {label: number for number, label in enumerate(known, 1)}
    return [[numbers.get(label, -1) for label in text] for text in texts]


def arrays(recordings: list[Recording], labels: Any, examples: np.ndarray) -> dict[str, Any]:
    """Each row of `examples` has the numbers of its recordings, padded with −1."""
    frames = Ragged.of([recording.frames for recording in recordings], np.float32)
    return {"frames": frames, "labels": Ragged.of(labels, np.int32), "examples": examples}


def impossible(
    recordings: list[Recording], labels: list[list[int]], rows: Splits, stack: int
) -> list[str]:
    """Notes on the transcripts that no path spells. Raises if a split has no other."""
    needed = [len(own) + np.count_nonzero(np.diff(own) == 0) for own in labels]
    short = np.array([-(-len(r.frames) // stack) for r in recordings]) < needed
    unknown = np.array([-1 in own for own in labels])
    reasons = {
        "more labels than steps, which a lower task.stack would help": short,
        "a label that training never sees": unknown,
    }
    for split, own in rows.items():
        if (short | unknown)[own].all():
            causes = " or ".join(why for why, flags in reasons.items() if flags[own].any())
            raise ValueError(f"every transcript of the {split} split has {causes}")
    return [
        f"{flags.sum()} of {len(flags)} transcripts are left out of the loss, for {reason}; "
        f"the first is at {recordings[flags.argmax()].place}"
        for reason, flags in reasons.items()
        if flags.any()
    ]
