"""Between a line of text and its characters or words."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

import regex  # type: ignore[import-untyped]  # Unlike re's, its \w has the vowel signs of a word.

Unit = Literal["characters", "words"]

MAX_VOCABULARY = 20_000
# A mark keeps the spaces around it, so that joining the tokens restores the line.
_WORDS = regex.compile(r"\w+| ?[^\w ] ?")
_WORD = regex.compile(r"\w+")


def plain(text: str) -> str:
    """One spelling for all that look the same: composed accents, and single ordinary spaces."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def split(text: str, unit: Unit) -> list[str]:
    """The tokens of a `plain` text."""
    return _WORDS.findall(text) if unit == "words" else list(text)


def join(tokens: Sequence[str], unit: Unit) -> str:
    """The inverse of `split`."""
    if unit == "characters":
        return plain("".join(tokens))
    runs = itertools.groupby(tokens, lambda token: _WORD.fullmatch(token) is not None)
    return plain("".join((" " if are_words else "").join(run) for are_words, run in runs))


def vocabulary(texts: Iterable[Sequence[str]], fewest: int = 1) -> list[str]:
    """The commonest tokens that occur at least `fewest` times, in order."""
    counts = Counter(itertools.chain.from_iterable(texts)).most_common(MAX_VOCABULARY)
    return sorted(token for token, count in counts if count >= fewest)
