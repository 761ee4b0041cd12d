"""A Keras model, live or in any of its files, as named arrays and the config of its layers."""

import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lstm_jax.interop.files import as_path, check_size, unreadable
from lstm_jax.interop.keras_graph import Config, graph_of, layers_of
from lstm_jax.interop.keras_live import live_config, live_weights
from lstm_jax.interop.weights import Prefix, Weights, prefixes

_CELL_WEIGHTS = {"0": "kernel", "1": "recurrent_kernel", "2": "bias"}
_LAYER = re.compile("(layers/[^/]+/)+")
_TRAINING_STATE = ("optimizer/", "metrics/", "compile_metrics/", "_compile_metrics/")


class Source(NamedTuple):
    """The names are like `layer/kernel` and `layer/forward_lstm/lstm_cell/kernel`.

    Attributes:
        version: That of Keras, where it is known.
        weightless: The layers that a file lists with no weights.
        live: The model or the layer, if it can be run.
    """

    weights: Weights
    config: Config | None = None
    version: tuple[int, ...] = (3,)
    weightless: tuple[str, ...] = ()
    live: Any = None


def read_source(source: Any, prefix: Prefix, config: Any = None) -> Source:
    """From a model, a layer, a dict of arrays or a file. Weights alone may come with a `config`."""
    told, path, weightless = _parsed(config), as_path(source), ()
    own, version = None, None
    if live := hasattr(source, "get_config"):
        arrays, own = live_weights(source), live_config(source)
        version = "2.3" if hasattr(source, "inbound_nodes") else "3"  # Keras 3 made it private.
    elif path and path.suffix.lower() in (".keras", ".h5", ".hdf5"):
        with unreadable(path):
            arrays, own, version, weightless = _read_file(path, prefixes(prefix), told)
    else:
        return Source(Weights.read(source, prefix, "/"), told, _version(None, told))
    if own and told:
        raise ValueError("config= is for weights alone, and these come with their own")
    # A prefix may also name a layer that has no weights.
    layers = graph_of(own or told).nodes
    starts = [
        start
        for start in prefixes(prefix)
        if any(name.startswith(start) for name in arrays)
        or not any(name.startswith(start) for name in layers)
    ]
    weights = Weights(arrays, starts or prefix)
    return Source(
        weights, own or told, _version(version, told), weightless, source if live else None
    )


def _parsed(config: Any) -> Config | None:
    if config is None:
        return None
    if not (isinstance(config, str) and config.lstrip().startswith("{")) and (
        path := as_path(config)
    ):
        config = path.read_bytes()
    try:
        parsed = json.loads(config)
        if graph_of(parsed).nodes:
            return dict(parsed)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise ValueError(f"config= is not what model.to_json() gives: {error}") from error
    raise ValueError("config= lists no layers, as that of a subclassed model; pass the model")


def _version(recorded: str | None, config: Config | None) -> tuple[int, ...]:
    """Keras 2 notes it in a model's JSON, and Keras 3 does not."""
    text = (config or {}).get("keras_version") or recorded or "3"
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


def _read_file(path: Path, starts: tuple[str, ...], told: Config | None) -> tuple[Any, ...]:
    import h5py  # type: ignore[import-untyped]

    content: Path | io.BytesIO = path
    config, version = None, "3"
    if path.suffix.lower() == ".keras":
        with zipfile.ZipFile(path) as archive:
            check_size(sum(entry.file_size for entry in archive.infolist()))
            config = json.loads(archive.read("config.json"))
            version = json.loads(archive.read("metadata.json"))["keras_version"]
            content = io.BytesIO(archive.read("model.weights.h5"))
    with h5py.File(content, "r") as file:
        root = file.get("model_weights", file)
        items: dict[str, Any] = {}
        root.visititems(items.__setitem__)
        datasets = {name: item for name, item in items.items() if hasattr(item, "shape")}
        legacy = "layer_names" in root.attrs
        if legacy and "model_config" in file.attrs:
            config = json.loads(file.attrs["model_config"])
        if legacy:
            names, layers = _legacy_names(root), [f"{_text(n)}/" for n in root.attrs["layer_names"]]
        else:
            stored = set(filter(_LAYER.fullmatch, (f"{_normal(name)}/" for name in items)))
            names = _names(datasets, dict(_groups(config or told, stored)))
            layers = sorted(map(_without_lists, stored))
        picked = {new: datasets[old] for old, new in names.items() if new.startswith(starts)}
        check_size(sum(dataset.nbytes for dataset in picked.values()))
        if any(dataset.external or dataset.is_virtual for dataset in picked.values()):
            raise ValueError("it keeps weights in other files")
        arrays = dict.fromkeys(names.values()) | {name: a[()] for name, a in picked.items()}
        version = _text(root.attrs.get("keras_version", version))
    weightless = tuple(own for own in layers if not any(name.startswith(own) for name in arrays))
    return arrays, config, version, weightless


def _legacy_names(root: Any) -> dict[str, str]:
    layers = map(_text, root.attrs["layer_names"])
    paths = (f"{name}/{_text(own)}" for name in layers for own in root[name].attrs["weight_names"])
    return {path: path for path in paths}


def _names(paths: Iterable[str], groups: dict[str, str]) -> dict[str, str]:
    """Keras 3 numbers the weights, and files each layer under its class in place of its name."""
    names = {}
    for path in paths:
        if not (place := _normal(path)).startswith(_TRAINING_STATE):
            group = max((own for own in groups if place.startswith(own)), key=len, default="")
            rest = re.sub(r"cell/vars/([012])$", lambda m: _CELL_WEIGHTS[m[1]], place[len(group) :])
            names[path] = group, groups.get(group, "") + _without_lists(rest)
    order = [*groups, ""]
    return {path: names[path][1] for path in sorted(names, key=lambda p: order.index(names[p][0]))}


def _groups(
    model: Config | None, stored: set[str], group: str = "", start: str = ""
) -> Iterator[tuple[str, str]]:
    """Each layer's group among those `stored`, and its path."""
    seen, layers = Counter[str](), dict(layers_of(model))
    for name, layer in layers.items():
        kind = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", layer["class_name"]).lower()
        # Those of a class are numbered in order, but up to Keras 2.13 with gaps.
        first = f"{group}layers/{kind}"
        alike = [own for own in stored if re.fullmatch(rf"{re.escape(first)}(_\d+)?/", own)]
        alike.sort(key=lambda own: (len(own), own))
        count = sum(own["class_name"] == layer["class_name"] for own in layers.values())
        numbered = f"{first}_{seen[kind]}/" if seen[kind] else f"{first}/"
        own = alike[seen[kind]] if len(alike) == count else numbered, f"{start}{name}/"
        seen[kind] += 1
        yield own
        yield from _groups(layer, stored, *own)


def _normal(path: str) -> str:
    """As Keras 3 spells it. Keras 2 had another name for the list, and on Windows backslashes."""
    return path.replace("\\", "/").replace("_layer_checkpoint_dependencies/", "layers/")


def _without_lists(path: str) -> str:
    return re.sub("(?<![^/])layers/", "", path)


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value
