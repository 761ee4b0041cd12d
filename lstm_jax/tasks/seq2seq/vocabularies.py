"""The tokens that a translator knows on either side, and their numbers."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from lstm_jax.data import tokens
from lstm_jax.data.tokens import Unit
from lstm_jax.tasks.seq2seq.ragged import Ragged

# The first two tokens of either side.
_END, _UNKNOWN = "", "\ufffd"


def fit(
    sources: list[list[str]], targets: list[list[str]], rows: np.ndarray, unit: Unit
) -> dict[str, Any]:
    """Both vocabularies of the training `rows`, and the most that a target outgrows its source."""
    # Source words seen only once stay unknown, so that training meets the unknown token.
    source = tokens.vocabulary((sources[row] for row in rows), 1 + (unit == "words"))
    target = tokens.vocabulary(targets[row] for row in rows)
    growth = max(len(targets[row]) / len(sources[row]) for row in rows)
    marks = [_END, _UNKNOWN]
    return {"source": marks + source, "target": marks + target, "growth": growth}


def encoded(texts: list[list[str]], known: Sequence[str]) -> Ragged:
    """The numbers of their tokens."""
    return Ragged.of(_numbered(texts, known), np.int32)


def unknown(texts: list[list[str]], known: Sequence[str], file: object) -> list[str]:
    """A note on the tokens that the model cannot read, each with the first line it is on."""
    lines: dict[str, int] = {}
    for line, (text, numbers) in enumerate(zip(texts, _numbered(texts, known), strict=True), 1):
        for token, number in zip(text, numbers, strict=True):
            if known[number] == _UNKNOWN:
                lines.setdefault(token, line)
    named = [f"{reprlib.repr(token)} (line {line})" for token, line in list(lines.items())[:10]]
    more = f" and {len(lines) - len(named)} more" * (len(lines) > len(named))
    return [f"{file}: the model does not know {', '.join(named)}{more}"] if lines else []


def _numbered(texts: Sequence[Sequence[str]], known: Sequence[str]) -> list[list[int]]:
    """A token that is unknown as it is spelt may be known in lower case."""
    numbers = {token: number for number, token in enumerate(known)}
    other = numbers[_UNKNOWN]
    return [[numbers.get(t) or numbers.get(t.lower(), other) for t in text] for text in texts]
