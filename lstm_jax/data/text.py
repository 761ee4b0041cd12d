"""Text as character tokens. A token is a character's place in an alphabet, which is a string."""

import io
import sys
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from lstm_jax.data.checks import check_size

MAX_TEXT_BYTES = 128 * 2**20


def read_text(path: Path, encoding: str = "utf-8") -> str:
    """The file's text, without a byte-order mark and with every line ending as a newline."""
    with path.open("rb") as file:
        return read_stream(file, str(path), encoding)


def read_stream(stream: BinaryIO, name: str, encoding: str) -> str:
    """As `read_text`, with a `name` for messages."""
    content = stream.read(MAX_TEXT_BYTES + 1)
    check_size(name, len(content), MAX_TEXT_BYTES)
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except LookupError as error:
        raise ValueError(f"unknown text encoding {encoding!r}") from error
    except UnicodeError as error:
        raise ValueError(f"{name} is not {encoding} text; set its encoding ({error})") from error
    if "\0" in text:
        raise ValueError(f"{name} is not {encoding} text; set its encoding (it has NUL bytes)")
    if not text or text.isspace():
        raise ValueError(f"{name} is empty")
    return text


def alphabet_of(text: str) -> str:
    """The distinct characters of `text`, in the order of their code points."""
    return "".join(sorted(set(text)))


def encode(text: str, alphabet: str) -> NDArray[np.int32]:
    """The token of each character. Raises `ValueError` for one outside the alphabet."""
    table = np.full(sys.maxunicode + 1, -1, np.int32)
    table[_code_points(alphabet)] = np.arange(len(alphabet))
    tokens = table[_code_points(text)]
    if tokens.size and tokens.min() < 0:
        raise ValueError(f"the character {text[tokens.argmin()]!r} is not in the alphabet")
    return tokens


def decode(tokens: NDArray[np.integer], alphabet: str) -> str:
    """The inverse of `encode`."""
    return "".join(alphabet[token] for token in tokens)


def _code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
