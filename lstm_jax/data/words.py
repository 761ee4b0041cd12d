"""Text as word tokens, as language benchmarks have it: what spaces divide, and each line's end."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

LINE_END, UNKNOWN = "\n", "<unk>"


def split(text: str) -> list[str]:
    """The words, with their accents composed, and a `LINE_END` for each newline."""
    shared: dict[str, str] = {}  # One string for each word, however often it comes.
    lines = unicodedata.normalize("NFC", text).split("\n")
    return [shared.setdefault(w, w) for line in lines for w in (*line.split(), LINE_END)][:-1]


def join(words: Sequence[str]) -> str:
    """The inverse of `split`, with single spaces."""
    return "\n".join(line.strip(" ") for line in " ".join(words).split(LINE_END))


def vocabulary_of(words: Sequence[str], fewest: int | None, most: int) -> list[str]:
    """`LINE_END`, `UNKNOWN`, and the commonest of those that come at least `fewest` times.

    By default that is twice, so that the rest show how likely an unknown word is, or once if
    `words` has unknown ones already.
    """
    counts = Counter(words)
    fewest = fewest or (1 if UNKNOWN in counts else 2)
    del counts[LINE_END], counts[UNKNOWN]
    return [LINE_END, UNKNOWN, *(w for w, count in counts.most_common(most - 2) if count >= fewest)]


def encode(words: Sequence[str], vocabulary: Sequence[str]) -> tuple[NDArray[np.int32], list[str]]:
    """The token of each word, and those words that had to be read as `UNKNOWN`."""
    places = {word: place for place, word in enumerate(vocabulary)}
    tokens = np.fromiter((places.get(w, places[UNKNOWN]) for w in words), np.int32, len(words))
    return tokens, [word for word in words if word not in places]
