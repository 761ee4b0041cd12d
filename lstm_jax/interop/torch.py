"""PyTorch. Its matrices are ours transposed, and it has two biases."""

import re
import warnings
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np

from lstm_jax.cells import GRU, LSTM, LSTMP, RNN
from lstm_jax.core.cell import Cell
from lstm_jax.core.types import Params
from lstm_jax.interop.files import naming
from lstm_jax.interop.layers import Direction, Layer, direction, kind_of, stacked, unstacked
from lstm_jax.interop.weights import Prefix, Weights, settled
from lstm_jax.models import Model, Stack

_NAME = re.compile(r"(.*?)(?:weight|bias)_(?:ih|hh|hr)(?:_l(\d{1,3})(_reverse)?)?")


def from_torch(
    source: Any, prefix: Prefix = None, *, activation: str | None = None
) -> tuple[Stack, Params]:
    """The model and parameters of `torch.nn.LSTM`, `GRU` or `RNN`, or of their cells.

    Args:
        source: A module, its `state_dict()`, or a safetensors or `.npz` file of that.
        prefix: The start of the names to import, or several of them, lowest layer first.
        activation: "tanh" or "relu", for a plain RNN that is not given as a module.
    """
    with naming(source):
        live = hasattr(source, "state_dict")
        modules = dict(source.named_modules()) if live else {}
        weights = Weights.read(source.state_dict() if live else source, prefix, ".")
        found = [match for name in weights.names if (match := _NAME.fullmatch(name))]
        layers, paths, module = [], weights.in_order(match[1] for match in found), None
        for path in paths:
            own = [match for match in found if match[1] == path]
            module = modules.get(path.removesuffix("."))
            count = max(int(match[2] or 0) for match in own) + 1
            ends = ["", "_reverse"] if any(match[3] for match in own) else [""]
            for number in [f"_l{index}" for index in range(count)] if own[0][2] else [""]:
                directions = [
                    _read(weights, path, number + end, own, activation, module) for end in ends
                ]
                layers.append(Layer(f"{path}weight_ih{number}", directions))
        weights.require_all_taken()
        rate = float(getattr(module, "dropout", 0)) * (len(paths) == 1)
        for name, part in modules.items():
            kind = getattr(part, "original_name", type(part).__name__)
            picked = f"{name}." in paths or name in paths
            if (picked and getattr(part, "dropout", False) and not rate) or (
                prefix is None and "Dropout" in kind
            ):
                warnings.warn(f"the dropout of {name!r} does not carry over", stacklevel=2)
            elif prefix is None and not (picked or kind == "Identity" or list(part.children())):
                raise ValueError(f"cannot import {name!r}, which is a {kind}; pass a prefix")
        return stacked(layers, activation, rate)


def to_torch(model: Cell | Model, params: Params) -> Any:
    """A `torch.nn.LSTM`, `GRU` or `RNN`, with `batch_first`.

    With an embedding, a head or layers that differ, it is a `torch.nn.Sequential` of such parts,
    which returns only the outputs.
    """
    from lstm_jax.interop.torch_modules import Chain, end, recurrent

    embedding, layers, head = unstacked(model, params, "PyTorch", {"projection_kernel"})
    for layer in layers:
        if len(set(map(str, map(_arguments, layer.directions)))) > 1:
            raise ValueError(f"PyTorch cannot express directions that differ, as in {layer.name}")
    alike = len({(str(_arguments(one.directions[0])), len(one.directions)) for one in layers}) == 1
    groups = {"rnn": layers} if alike else {layer.name: [layer] for layer in layers}
    parts = {
        name: recurrent(_state_dict(own), num_layers=len(own), **_arguments(own[0].directions[0]))
        for name, own in groups.items()
    }
    if alike and embedding is None and head is None:
        return parts["rnn"]
    every = {"embedding": embedding and end(embedding), **parts, "head": head and end(head)}
    return Chain(OrderedDict((name, part) for name, part in every.items() if part is not None))


def _read(
    weights: Weights, path: str, end: str, found: list[Any], activation: str | None, module: Any
) -> Direction:
    w, r, p = (f"{path}weight_{part}{end}" for part in ("ih", "hh", "hr"))
    rows, outputs = weights.shape(r)
    projected, biased = (any(part in m[0][len(path) :] for m in found) for part in ("_hr", "bias"))
    features = rows // 4 if projected else outputs
    kind, more = kind_of(r, rows, features), {}
    cell: Cell
    if projected:
        more["projection_kernel"] = weights.take(p, outputs, features).T
        cell = LSTMP(features, outputs)
    elif kind == "RNN":
        cell = RNN(
            features, settled("activation", activation, getattr(module, "nonlinearity", None), r)
        )
    else:
        cell = (LSTM if kind == "LSTM" else GRU)(features)
    biases = (weights.bias(f"{path}bias_{part}{end}", rows, biased) for part in ("ih", "hh"))
    kernels = weights.take(w, rows, None).T, weights.take(r, rows, outputs).T
    return direction(cell, None, *kernels, *biases, **more)


def _arguments(own: Direction) -> dict[str, Any]:
    arguments = {"kind": own.kind, "hidden_size": own.cell.features}
    if "projection_kernel" in own.params:
        arguments["proj_size"] = own.params["projection_kernel"].shape[1]
    return arguments | ({"nonlinearity": own.cell.activation} if own.kind == "RNN" else {})


def _state_dict(layers: Sequence[Layer]) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for index, layer in enumerate(layers):
        for end, own in zip(("", "_reverse"), layer.directions, strict=False):
            w, r, bias = own.matrices()
            named = {"weight_ih": w.T, "weight_hh": r.T}
            named |= {"bias_ih": bias, "bias_hh": own.recurrent_bias()}
            if "projection_kernel" in own.params:
                named["weight_hr"] = own.params["projection_kernel"].T
            arrays |= {f"{name}_l{index}{end}": array for name, array in named.items()}
    return arrays
