"""A model of which there are only weights. What they cannot show, the caller is asked."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, get_args

from lstm_jax.interop import plain
from lstm_jax.interop.layers import Layer, Part, paired
from lstm_jax.interop.weights import Weights, listed
from lstm_jax.models.activations import Function

Between = str | Sequence[str] | None


def plain_paths(weights: Weights, matrices: Iterable[str], cores: Iterable[str]) -> list[str]:
    """Those outside the `cores` with a matrix of such a name: dense layers and embeddings."""
    inside = tuple(cores)
    return [
        name.removesuffix(matrix)
        for name in weights.names
        for matrix in matrices
        if name.endswith((f".{matrix}", f"/{matrix}"))
        and weights.axes(name) == 2
        and inside
        and not name.startswith(inside)
    ]


def read_plain(weights: Weights, path: str, table: str, kernel: str, bias: str) -> plain.Plain:
    """For a library that names a `table` and a `kernel` apart."""
    if path + table in weights:
        return plain.embedding(path, weights.take(path + table, None, None))
    matrix = weights.take(path + kernel, None, None)
    added = weights.take(path + bias, matrix.shape[1]) if path + bias in weights else None
    return plain.dense(path, matrix, added)


def with_pairs(parts: Sequence[Part], bidirectional: bool | None) -> list[Part]:
    """With each run of recurrent layers `paired`."""
    runs: Iterable[Any] = itertools.groupby(parts, lambda part: isinstance(part, Layer))
    return [
        part for cells, run in runs for part in (paired([*run], bidirectional) if cells else run)
    ]


def joined(modules: Sequence[Sequence[Part]], weights: Weights, between: Between) -> list[Part]:
    """The parts of each module, with the functions that the caller says lie `between` them."""
    names = [parts[0].name for parts in modules]
    if between is None:
        # To list each layer is to say that it reads the one before.
        if len(weights.prefixes) < len(modules):
            raise ValueError(
                f"weights do not show what lies between the layers {listed(names)}; pass "
                'between="identity" if nothing does, or a name such as "relu", or a list with one '
                "for each gap"
            )
        between = "identity"
    gaps = max(len(modules) - 1, 0)
    functions = [between] if isinstance(between, str) else list(between)
    if unknown := [own for own in functions if own not in ("identity", *get_args(Function))]:
        raise ValueError(
            f"between takes identity, {', '.join(get_args(Function))}; got {unknown[0]!r}"
        )
    functions *= gaps if isinstance(between, str) else 1
    if len(functions) != gaps:
        raise ValueError(f"between needs {gaps} names for {listed(names)}; got {len(functions)}")
    parts: list[Part] = []
    for function, module in zip(["identity", *functions], modules, strict=False):
        parts += [] if function == "identity" else [plain.activation(function, function)]
        parts += module
    return parts
