"""Telling which activation or norm a few nodes spell out, by what they compute."""

import functools
import typing
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from lstm_jax.interop import plain
from lstm_jax.interop.onnx_graph import decimal
from lstm_jax.interop.onnx_running import MAX_COMPUTED_BYTES, REDUCING
from lstm_jax.interop.onnx_signals import Signal
from lstm_jax.interop.plain import Plain
from lstm_jax.models import Activation
from lstm_jax.models.activations import Function

_MAX_NODES = 24
# Coefficients are fitted on the first points, and must hold at all, however far out a corner lies.
_NEAR, _FAR = np.linspace(-4, 4, 33), np.geomspace(1e-3, 1e9, 24)
_POINTS = np.concatenate([_NEAR, _FAR, -_FAR]).astype(np.float32).astype(float)[:, None]

Candidate = tuple[list[Plain], np.ndarray]


def recognised(top: Signal) -> tuple[list[Plain], Signal] | None:
    """The layers that make it of a signal below, and that signal, if any do."""
    region: list[Signal] = []
    frontier, found = {top}, None
    while len(region) < min(_MAX_NODES, MAX_COMPUTED_BYTES // (_POINTS.nbytes * top.width)):
        latest = max(frontier, key=lambda signal: signal.first)
        if latest.function is None:
            break
        region.insert(0, latest)
        frontier = frontier - {latest} | set(latest.inputs)
        below = next(iter(frontier))
        if len(frontier) > 1 or below.width != top.width:
            continue
        if (layers := _layers(region, below)) is not None:
            found = layers, below
            # A layer norm ends in an RMS norm, and a softmax may start by shifting its inputs.
            if not _reduces(region):
                break
    return found


def _reduces(region: Sequence[Signal]) -> bool:
    return any(signal.node.op in REDUCING for signal in region)


def _layers(region: Sequence[Signal], below: Signal) -> list[Plain] | None:
    name = region[-1].node.label
    if _reduces(region):
        sizes = np.concatenate([np.ones(len(_NEAR)), _FAR])[:, None]
        xs = sizes * np.random.default_rng(0).normal(0.5, 1, (len(sizes), below.width))
        candidates = _norms(name, xs, [number for own in region for number in own.numbers])
    else:
        xs = np.repeat(_POINTS, below.width, 1)
    values = {below: xs}
    with np.errstate(all="ignore"):
        for signal in region:
            values[signal] = signal.function(*(values[own] for own in signal.inputs))  # type: ignore[misc]
        ys = np.broadcast_to(values[region[-1]], xs.shape).astype(float)
        if not _reduces(region):
            candidates = _activations(name, ys[:, 0])
        # Far out, an exponential overflows on one side or the other.
        far = abs(xs).max(-1, keepdims=True) > 80
        for layers, expected in candidates:
            overflows = far & ~(np.isfinite(expected) & np.isfinite(ys))
            if (fit := _affine(expected, ys, overflows)) is not None:
                idle = (fit[0] == 1).all() and not fit[1].any()
                return layers if idle else [*layers, plain.scaling(name, *fit)]
    return None


def _affine(xs: np.ndarray, ys: np.ndarray, excused: np.ndarray) -> tuple[Any, Any] | None:
    """The scale and the bias of each feature that take one to the other, if any do."""
    x, y = xs[: len(_NEAR)], ys[: len(_NEAR)]
    centred = x - x.mean(0)
    scale = (centred * y).sum(0) / (centred**2).sum(0)
    bias = y.mean(0) - scale * x.mean(0)
    # Rounding must not leave a layer that does nothing.
    noise = 1e-12 if np.array_equal(xs, _POINTS) else 1e-6
    scale = np.ones_like(scale) if abs(scale - 1).max() < noise else scale
    bias = np.zeros_like(bias) if abs(bias).max() < noise else bias
    error = abs(scale * xs + bias - ys)
    close = error <= 1e-5 * (abs(scale * xs) + abs(bias) + abs(scale)) + 1e-12
    return (scale, bias) if (close | excused).all() and np.isfinite(scale).all() else None


def _activations(name: str, ys: np.ndarray) -> Iterator[Candidate]:
    yield [], _POINTS
    for function, expected in _tabulated().items():
        yield [plain.activation(name, function)], expected
    below, zero, above = (ys[np.flatnonzero(point == _NEAR)[0]] for point in (-1, 0, 1))
    for function, negative in (("leaky_relu", lambda x: x), ("elu", np.expm1)):
        alpha = decimal((below - zero) / (above - zero) / negative(-1))
        if np.isfinite(alpha):
            expected = np.where(_POINTS < 0, alpha * negative(_POINTS), _POINTS)
            yield [plain.activation(name, function, float(f"{alpha:.6g}"))], expected


@functools.cache
def _tabulated() -> dict[str, np.ndarray]:
    names = [name for name in typing.get_args(Function) if "softmax" not in name]
    run = jax.jit(lambda xs: [Activation(name).transform({}, xs) for name in names])
    return dict(zip(names, np.asarray(run(_POINTS.astype(np.float32)), float), strict=True))


def _norms(name: str, xs: np.ndarray, numbers: Sequence[float]) -> Iterator[Candidate]:
    shifted = xs - xs.max(-1, keepdims=True)
    logs = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    for center in (True, False):
        centred = xs - center * xs.mean(-1, keepdims=True)
        for epsilon in (*(decimal(number) for number in numbers if number > 0), 0.0):
            expected = centred / np.sqrt((centred**2).mean(-1, keepdims=True) + epsilon)
            yield [plain.layer_norm(name, epsilon, center=center)], expected
    yield [plain.activation(name, "softmax")], np.exp(logs)
    yield [plain.activation(name, "log_softmax")], logs
