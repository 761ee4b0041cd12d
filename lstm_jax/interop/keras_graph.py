"""Which layer of a Keras model reads which, as far as its config tells."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

Config = dict[str, Any]
"""A layer or a model as Keras serialises it, with its `class_name` and its own `config`."""

_IDLE_WHEN_TRAINED = ("Dropout", "SpatialDropout1D", "GaussianNoise")


class Node(NamedTuple):
    """A layer that is no model. `reads` are paths, or None inside a subclassed model."""

    layer: Config
    reads: list[str] | None


def layers_of(model: Config | None) -> dict[str, Config]:
    """By name. What is no model has none."""
    own = (model or {}).get("config", {})
    layers = own if isinstance(own, list) else own.get("layers", [])  # A list before Keras 2.2.3.
    return {layer["config"]["name"]: layer for layer in layers}


def graph_of(model: Config | None) -> dict[str, Node]:
    """By paths such as `encoder/lstm/`, without the inputs and the layers that only regularise."""
    graph: dict[str, Node] = {}
    _add(graph, model or {}, "", [])
    return graph


def located(graph: dict[str, Node], weights_path: str) -> str | None:
    """The layer of some weights, whose path may hold further names."""
    path = ""
    for name in weights_path.split("/"):
        if any(own.startswith(f"{path}{name}/") for own in graph):
            path += f"{name}/"
    return path if path in graph else None


def check_chain(graph: dict[str, Node], chain: Sequence[str], whole: bool) -> None:
    """Each layer must read the one before, alone. Of a `whole` model, none may be left out."""
    for path in chain:
        if len(graph[path].layer.get("inbound_nodes", ())) > 1:
            raise ValueError(f"cannot import {path!r}, which is called more than once")
    for below, path in itertools.pairwise(chain):
        if (reads := graph[path].reads) not in (None, [below]):
            raise ValueError(
                f"{path!r} reads {reads or 'the input'}, and not just {below!r}; import them "
                f"apart, as with the prefix {below!r}"
            )
    for path, (layer, _) in graph.items():
        if whole and path not in chain:
            raise ValueError(
                f"cannot import {path!r}, which is a {layer['class_name']}; to import a part of a "
                "model, pass the start of its names as prefix"
            )
        if layer["class_name"] == "Masking" or layer["config"].get("mask_zero"):
            warnings.warn(f"{path!r} masks steps, so pass mask= or lengths= here", stacklevel=3)


def regularizers(model: Config | None) -> Iterator[str]:
    """The names of the layers that act only in training."""
    for name, layer in layers_of(model).items():
        yield from [name] if layer["class_name"] in _IDLE_WHEN_TRAINED else regularizers(layer)


def _add(graph: dict[str, Node], model: Config, start: str, inputs: Any) -> Any:
    """Returns the paths of the model's outputs."""
    made: dict[str, Any] = {}

    def behind(references: Any) -> Any:
        found = [made[name] for name in _strings(references) if name in made]
        return None if None in found else [path for own in found for path in own]

    last = inputs
    for name, layer in layers_of(model).items():
        reads = last if model["class_name"] == "Sequential" else None
        if "inbound_nodes" in layer:
            reads = behind(layer["inbound_nodes"])
        if layer["class_name"] == "InputLayer":
            last = inputs
        elif layer["class_name"] in _IDLE_WHEN_TRAINED:
            last = reads
        elif layers_of(layer):
            last = _add(graph, layer, f"{start}{name}/", reads)
        else:
            graph[f"{start}{name}/"], last = Node(layer, reads), [f"{start}{name}/"]
        made[name] = last
    if model.get("class_name") == "Sequential":
        return last
    return behind(model.get("config", {}).get("output_layers")) or None


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for key in value.keys() - {"mask", "dtype", "class_name"}:
            yield from _strings(value[key])
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _strings(inner)
