"""A Keras model in memory: its config, its weights, and what it computes."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from lstm_jax.core.types import Params
from lstm_jax.interop.agreement import require_agreement
from lstm_jax.interop.keras_graph import PASS_PREFIX, Config, layers_of
from lstm_jax.interop.weights import as_numpy
from lstm_jax.models import Stack

_TOLERANCE_IN_16_BITS = 0.1
_MANY_STEPS = 16


def live_config(source: Any) -> Config:
    """Of a model, or of one that holds just this layer."""
    return _config(source) if hasattr(source, "layers") else _holding([source], "Sequential")


def live_weights(source: Any) -> dict[str, Any]:
    weights = {}
    for path, layer in _leaves(source):
        if not layer.built and "RNN" in str(type(layer).mro()):
            raise ValueError(f"{layer.name!r} has no weights yet; build or call the model first")
        for end, part in _directions(layer).items():
            names = Counter[str]()
            for weight in part.weights:
                own = re.sub(r".*/|:0$", "", weight.name)
                weights[f"{path}{end}{own}{'_' * names[own]}"] = weight
                names[own] += 1
    return weights


def compare(
    model: Stack, params: Params, source: Any, chain: Sequence[str], starts: Sequence[str] | None
) -> None:
    """Raises `ValueError` unless they agree with `source`, or with what `starts` pick of it."""
    blocks = _blocks(source, chain, tuple(starts or [""]))
    leaves = [leaf for block in blocks for _, leaf in _leaves(block)]
    layers = [own for leaf in leaves for own in _directions(leaf).values()]
    states = [own for layer in layers if getattr(layer, "stateful", False) for own in layer.states]

    def original(xs: Any) -> np.ndarray:
        try:
            with _at_zero(states), np.errstate(all="ignore"):
                for block in blocks:
                    xs = _call(block, xs)
        except Exception as error:
            raise ValueError(
                f"cannot check the import, since the model does not run on one array of shape "
                f"(batch, time, ...); {PASS_PREFIX}"
            ) from error
        return as_numpy(xs)

    shapes = [_input_shape(blocks[0]), *(own for own in map(_input_shape, blocks) if len(own) == 3)]
    fixed = dict(zip(("rows", "steps"), next(filter(None, shapes), ()), strict=False))
    fixed |= {"rows": states[0].shape[0]} if states else {}
    options: dict[str, Any] = {name: size for name, size in fixed.items() if size}
    if any("16" in str(layer.compute_dtype) for layer in layers):
        options["tolerance"] = _TOLERANCE_IN_16_BITS
    require_agreement(model, params, original, "Keras", **options)


def _config(layer: Any) -> Config:
    module, kind = type(layer).__module__, type(layer).__name__
    try:
        own = layer.get_config()
    except NotImplementedError:  # A user's class need not have one.
        own = {}
    config = {"module": module, "class_name": kind, "config": own | {"name": layer.name}}
    if not hasattr(layer, "layers"):
        return config
    if "layers" not in own:
        return config | {"config": {"name": layer.name, **_holding(layer.layers, kind)["config"]}}
    models = {inner.name: inner for inner in layer.layers if hasattr(inner, "layers")}
    listed = [entry | (_config(models[n]) if n in models else {}) for n, entry in layers_of(config)]
    # Whatever a subclass adds to these two is found when it is run.
    kind = "Functional" if "output_layers" in own else "Sequential"
    return {"module": "keras", "class_name": kind, "config": own | {"layers": listed}}


def _holding(layers: list[Any], kind: str) -> Config:
    return {"class_name": kind, "config": {"layers": list(map(_config, layers))}}


def _leaves(source: Any, start: str = "") -> Iterator[tuple[str, Any]]:
    for layer in getattr(source, "layers", [source]):
        path = f"{start}{layer.name}/"
        yield from _leaves(layer, path) if hasattr(layer, "layers") else [(path, layer)]


def _directions(layer: Any) -> dict[str, Any]:
    if not hasattr(layer, "backward_layer"):
        return {"": layer}
    return {"forward_layer/": layer.forward_layer, "backward_layer/": layer.backward_layer}


def _blocks(source: Any, chain: Sequence[str], starts: tuple[str, ...]) -> list[Any]:
    """What to run in turn: the chain's layers, or in their place a model that is all picked."""
    blocks = {}
    for path in chain:
        block, own = source, ""
        for name in path.split("/")[:-1]:
            if own.startswith(starts) and not _is_long(block):
                break
            block = next(one for one in getattr(block, "layers", [block]) if one.name == name)
            own += f"{name}/"
        blocks[own] = block
    return list(blocks.values())


def _is_long(block: Any) -> bool:
    """Whether it insists on many steps, over which rounding may grow, and its layers need not."""
    steps = [*_input_shape(block), None, None][1]
    return type(block).__name__ in ("Sequential", "Functional") and (steps or 0) > _MANY_STEPS


def _input_shape(block: Any) -> Sequence[Any]:
    """That of a model as it was built, which may have fixed the sizes of batch and time."""
    if not hasattr(block, "layers"):
        return ()
    built: Any = getattr(block, "get_build_config", dict)() or {}
    shape = getattr(block, "input_shape", None) or next(iter(built.values()), None)
    while shape and isinstance(shape, dict | list | tuple):
        first = next(iter(shape.values() if isinstance(shape, dict) else shape))
        if not isinstance(first, dict | list | tuple):
            return list(shape)
        shape = first
    return ()


def _call(block: Any, xs: Any) -> Any:
    """Its first output. The others are states."""
    inputs = getattr(block, "input", None) if hasattr(block, "layers") else None
    if isinstance(inputs, dict | list) and len(inputs) == 1:
        xs = dict.fromkeys(inputs, xs) if isinstance(inputs, dict) else [xs]
    return jax.tree.leaves(block(xs, training=False))[0]


@contextlib.contextmanager
def _at_zero(states: list[Any]) -> Iterator[None]:
    """Leaves a stateful model as it was found."""
    held = list(map(as_numpy, states))
    try:
        for state, value in zip(states, held, strict=True):
            state.assign(np.zeros_like(value))
        yield
    finally:
        for state, value in zip(states, held, strict=True):
            state.assign(value)
