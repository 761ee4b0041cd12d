"""PyTorch's weights by their names. Its matrices are ours transposed, and it has two biases."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lstm_jax.cells import GRU, LSTM, LSTMP, RNN
from lstm_jax.core.cell import Cell
from lstm_jax.interop import plain
from lstm_jax.interop.layers import Direction, Layer, Part, direction, kind_of
from lstm_jax.interop.named import Between, joined, plain_paths
from lstm_jax.interop.weights import Weights, settled

NAME = re.compile(r"(.*?)(?:weight|bias)_(?:ih|hh|hr)(?:_l(\d{1,3})(_reverse)?)?")
_QUANTISED = re.compile(r"_packed_params|_all_weight_values|zero_point")
_PARAMETRIZED = re.compile(r"(.*)parametrizations\.(\w+)\.original(\d*)")


def parts_by_name(
    weights: Weights, activation: str | None, between: Between, shown: Mapping[str, Any]
) -> list[Part]:
    """`shown` has the nonlinearity of each module that can be seen, by its path."""
    _restore(weights)
    cores = dict.fromkeys(match[1] for name in weights.names if (match := NAME.fullmatch(name)))
    paths = weights.in_order([*cores, *plain_paths(weights, ["weight"], cores)])
    modules: list[Sequence[Part]] = []
    for path in reversed(paths):  # An embedding is told by the layer above it.
        if path in cores:
            modules.insert(0, layers_at(weights, path, activation, shown.get(path)))
        else:
            above = modules[0][0] if modules and path == paths[0] else None
            modules.insert(0, [_plain(weights, path, above)])
    weights.require_all_taken()
    return joined(modules, weights, between)


def layers_at(weights: Weights, path: str, activation: str | None, shown: Any) -> list[Layer]:
    """Those of one recurrent module."""
    own = [match for name in weights.names if (match := NAME.fullmatch(name)) and match[1] == path]
    count = max(int(match[2] or 0) for match in own) + 1
    ends = ["", "_reverse"] if any(match[3] for match in own) else [""]
    return [
        Layer(
            f"{path}weight_ih{number}",
            [_read(weights, path, number + end, own, activation, shown) for end in ends],
        )
        for number in ([f"_l{index}" for index in range(count)] if own[0][2] else [""])
    ]


def require_unquantised(names: Sequence[str]) -> None:
    for name in filter(_QUANTISED.search, names):
        raise ValueError(f"{name!r} is quantised; import the model as it was before quantisation")


def _restore(weights: Weights) -> None:
    """Computes the weights that pruning and weight norm keep in pieces."""
    require_unquantised(weights.names)

    def take(name: str) -> np.ndarray:
        return weights.take(name, *[None] * weights.axes(name))

    for name in list(weights.names):
        match, stem = _PARAMETRIZED.fullmatch(name), name.rpartition("_")[0]
        if name not in weights:
            continue
        if name.endswith("_orig") and f"{stem}_mask" in weights:
            kept = take(name)
            weights.put(stem, kept * weights.take(f"{stem}_mask", *kept.shape), name)
        elif name.endswith("_g") and f"{stem}_v" in weights:
            weights.put(stem, _normed(name, take(name), take(f"{stem}_v")), name)
        elif match and match[3] == "0" and f"{name[:-1]}1" in weights:
            weights.put(match[1] + match[2], _normed(name, take(name), take(f"{name[:-1]}1")), name)
        elif name.endswith("_orig") or (match and match[3] != "1"):
            raise ValueError(
                f"{name} has a parametrization, such as spectral norm, that weights do not show; "
                "pass the module"
            )


def _normed(name: str, length: np.ndarray, way: np.ndarray) -> np.ndarray:
    sizes = length.shape or (1,) * way.ndim
    if len(sizes) != way.ndim or any(
        a not in (1, b) for a, b in zip(sizes, way.shape, strict=True)
    ):
        raise ValueError(f"{name} is not the length of a weight norm; pass the module")
    axes = tuple(axis for axis, size in enumerate(sizes) if size == 1)
    with np.errstate(all="ignore"):  # What is not finite is refused when it is taken.
        return length * way / np.sqrt(np.square(way).sum(axes, keepdims=True))


def _plain(weights: Weights, path: str, above: Part | None) -> Part:
    matrix = weights.take(f"{path}weight", None, None)
    if f"{path}bias" in weights:
        return plain.dense(path, matrix.T, weights.take(f"{path}bias", len(matrix)))
    if above is not None:
        params = above.directions[0].params if isinstance(above, Layer) else above.params
        if len(params["input_kernel" if isinstance(above, Layer) else "kernel"]) == matrix.shape[1]:
            if len(matrix) == matrix.shape[1]:
                raise ValueError(f"{path!r} could be an Embedding or a Linear; pass the module")
            return plain.embedding(path, matrix)
    return plain.dense(path, matrix.T, None)


def _read(
    weights: Weights, path: str, end: str, found: list[Any], activation: str | None, shown: Any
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
        cell = RNN(features, settled("activation", activation, shown, r))
    else:
        cell = (LSTM if kind == "LSTM" else GRU)(features)
    biases = (weights.bias(f"{path}bias_{part}{end}", rows, biased) for part in ("ih", "hh"))
    kernels = weights.take(w, rows, None).T, weights.take(r, rows, outputs).T
    return direction(cell, None, *kernels, *biases, **more)
