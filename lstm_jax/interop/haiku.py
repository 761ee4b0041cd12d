"""Haiku, each of whose three cores departs from the usual layout."""

import re
from typing import Any

import numpy as np

from lstm_jax.cells import GRU, LSTM, RNN
from lstm_jax.core.types import Params
from lstm_jax.interop.files import naming
from lstm_jax.interop.layers import Direction, Layer, Part, direction, stacked
from lstm_jax.interop.named import Between, joined, plain_paths, read_plain, with_pairs
from lstm_jax.interop.weights import Prefix, Weights
from lstm_jax.models import Stack

_NAME = re.compile(r"(.*/)(?:linear(?:_1)?/[wb]|w_i|w_h)")


def from_haiku(
    source: Any,
    prefix: Prefix = None,
    *,
    bidirectional: bool | None = None,
    between: Between = None,
) -> tuple[Stack, Params]:
    """The model and parameters of one or more `hk.LSTM`, `hk.GRU` or `hk.VanillaRNN`.

    Args:
        source: Haiku's params, or a safetensors or `.npz` file with names such as `lstm/linear/w`.
        prefix: The start of the names to import, or one for each layer, lowest first, where each
            reads the one before; `hk.Embed` and `hk.Linear` may be among them. An LSTM or RNN that
            was renamed looks like any linear layer, so give its whole name here.
        bidirectional: Whether each two cores are one layer, forward first.
        between: What lies between the layers: "identity", the name of an `Activation`, or a list
            with one for each gap.
    """
    with naming(source):
        weights = Weights.read(source, prefix, "/")

        def is_core(path: str) -> bool:
            named = re.fullmatch(r"(lstm|gru|vanilla_rnn)(_\d+)?", path.split("/")[-2])
            return (
                bool(named)
                or f"{path}w_h" in weights
                or bool({path, path[:-1]} & {*weights.prefixes})
            )

        found = (match[1] for name in weights.names if (match := _NAME.fullmatch(name)))
        cores = [*filter(is_core, found)]
        parts: list[Part] = [
            Layer(path, [_read(weights, path)])
            if path in cores
            else read_plain(weights, path, "embeddings", "w", "b")
            for path in weights.in_order(
                [*cores, *plain_paths(weights, ["embeddings", "w"], cores)]
            )
        ]
        weights.require_all_taken()
        modules = [[part] for part in with_pairs(parts, bidirectional)]
        return stacked(joined(modules, weights, between))


def _read(weights: Weights, path: str) -> Direction:
    if f"{path}w_i" in weights or f"{path}w_h" in weights:
        units, _ = weights.shape(f"{path}w_h")
        shapes = {"w_i": (None, 3 * units), "w_h": (units, 3 * units), "b": (3 * units,)}
        # Its z lets the new state in, where ours keeps the old.
        signs = np.repeat(np.array([-1, 1, 1], np.float32), units)
        matrices = (signs * weights.take(path + name, *shape) for name, shape in shapes.items())
        return direction(GRU(units, reset_after=False), "zrn", *matrices)
    _, width = weights.shape(f"{path}linear/w")
    bias = weights.take(f"{path}linear/b", width)
    if f"{path}linear_1/w" in weights or path.split("/")[-2].startswith("vanilla_rnn"):
        w = weights.take(f"{path}linear/w", None, width)
        r = weights.take(f"{path}linear_1/w", width, width)
        second = weights.bias(f"{path}linear_1/b", width)
        return direction(RNN(width, "relu"), None, w, r, bias, second)
    units, both = width // 4, weights.take(f"{path}linear/w", None, width)
    if width % 4 or len(both) <= units:
        raise ValueError(f"expected {path}linear/w of shape (D + H, 4 H); got {both.shape}")
    added_at_run_time = np.repeat(np.array([0, 0, 1, 0], np.float32), units)
    return direction(LSTM(units), "igfo", both[:-units], both[-units:], bias, added_at_run_time)
