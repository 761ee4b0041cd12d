"""A Keras model, live or in any of its files, as named arrays and the config of its layers."""

import io
import json
import mmap
import re
import struct
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lstm_jax.interop.files import as_path, check_size, unreadable
from lstm_jax.interop.keras_graph import Config, layers_of
from lstm_jax.interop.weights import Prefix, Weights, prefixes

_CELL_WEIGHTS = {"0": "kernel", "1": "recurrent_kernel", "2": "bias"}
_HEAP, _ENTRY = b"GCOL\1", struct.Struct("<H6xQ")


class Source(NamedTuple):
    """The names are like `layer/kernel` and `layer/forward_lstm/lstm_cell/kernel`.

    Attributes:
        version: That of Keras, where it is known.
    """

    weights: Weights
    config: Config | None = None
    version: tuple[int, ...] = (3,)


def read_source(source: Any, prefix: Prefix) -> Source:
    """From a model, a layer, a dict of arrays or a file."""
    if hasattr(source, "get_config"):
        layers = getattr(source, "layers", [source])
        config = _live_config(source) if hasattr(source, "layers") else _as_model(layers)
        version = (2, 3) if hasattr(source, "inbound_nodes") else (3,)  # Keras 3 made it private.
        return Source(Weights(dict(_live_weights(layers)), prefix), config, version)
    path = as_path(source)
    if path is None or path.suffix.lower() not in (".keras", ".h5", ".hdf5"):
        return Source(Weights.read(source, prefix, "/"))
    with unreadable(path):
        arrays, *rest = _read_file(path, prefixes(prefix))
    return Source(Weights(arrays, prefix), *rest)


def _live_config(layer: Any) -> Config:
    config = {"class_name": type(layer).__name__, "config": layer.get_config()}
    if hasattr(layer, "layers") and "layers" not in config["config"]:
        config["config"] = {"name": layer.name, **_as_model(layer.layers)["config"]}
    elif hasattr(layer, "layers") and "output_layers" not in config["config"]:
        config["class_name"] = "Sequential"
    return config


def _as_model(layers: list[Any]) -> Config:
    return {"class_name": "Subclass", "config": {"layers": list(map(_live_config, layers))}}


def _live_weights(layers: list[Any], start: str = "") -> Iterator[tuple[str, Any]]:
    for layer in layers:
        path = f"{start}{layer.name}/"
        if hasattr(layer, "layers"):
            yield from _live_weights(layer.layers, path)
            continue
        if not layer.built and "RNN" in str(type(layer).mro()):
            raise ValueError(f"{layer.name!r} has no weights yet; build or call the model first")
        ends = ("forward_layer", "backward_layer") if hasattr(layer, "backward_layer") else ()
        for name, part in {f"{end}/": getattr(layer, end) for end in ends}.items() or [("", layer)]:
            names = Counter[str]()
            for weight in part.weights:
                own = re.sub(r".*/|:0$", "", weight.name)
                yield f"{path}{name}{own}{'_' * names[own]}", weight
                names[own] += 1


def _read_file(path: Path, starts: tuple[str, ...]) -> tuple[Any, ...]:
    import h5py  # type: ignore[import-untyped]

    content: Path | io.BytesIO = path
    config, version = None, "3"
    if path.suffix.lower() == ".keras":
        with zipfile.ZipFile(path) as archive:
            check_size(sum(entry.file_size for entry in archive.infolist()))
            config = json.loads(archive.read("config.json"))
            version = json.loads(archive.read("metadata.json"))["keras_version"]
            content = io.BytesIO(archive.read("model.weights.h5"))
        _check_heaps(content.getvalue())
    else:
        with path.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as view:
            _check_heaps(view)
    with h5py.File(content, "r") as file:
        root, datasets = file.get("model_weights", file), {}
        root.visititems(
            lambda name, item: datasets.update({name: item} if hasattr(item, "shape") else {})
        )
        legacy = "layer_names" in root.attrs
        if legacy and "model_config" in file.attrs:
            config = json.loads(file.attrs["model_config"])
        names = _legacy_names(root) if legacy else _names(datasets, config)
        picked = {new: datasets[old] for old, new in names.items() if new.startswith(starts)}
        check_size(sum(dataset.nbytes for dataset in picked.values()))
        if any(dataset.external or dataset.is_virtual for dataset in picked.values()):
            raise ValueError("it keeps weights in other files")
        arrays = dict.fromkeys(names.values()) | {name: a[()] for name, a in picked.items()}
        version = _text(root.attrs.get("keras_version", version))
    numbers = tuple(map(int, re.findall(r"\d+", version)[:2]))
    return arrays, config, numbers


def _check_heaps(content: bytes | mmap.mmap) -> None:
    """HDF5 keeps texts in heaps, and loops for ever in one where an entry takes no room."""
    start = -1
    while (start := content.find(_HEAP, start + 1)) >= 0:
        place, end = start + _ENTRY.size, start + _ENTRY.unpack_from(content, start)[1]
        while place + _ENTRY.size <= end:
            index, size = _ENTRY.unpack_from(content, place)
            room = _ENTRY.size + size + -size % 8 if index else size  # Entry 0 is the free space.
            if not 0 < room <= end - place:
                raise ValueError("a heap of texts in it is damaged")
            place += room


def _legacy_names(root: Any) -> dict[str, str]:
    layers = map(_text, root.attrs["layer_names"])
    paths = (f"{name}/{_text(own)}" for name in layers for own in root[name].attrs["weight_names"])
    return {path: path for path in paths}


def _names(paths: Any, config: Config | None) -> dict[str, str]:
    """Keras 3 numbers the weights, and files each layer under its class in place of its name."""
    groups, names = dict(_groups(config)), {}
    for path in paths:
        if not path.startswith(("optimizer/", "metrics/", "compile_metrics/", "_compile_metrics/")):
            group = max((own for own in groups if path.startswith(own)), key=len, default="")
            rest = re.sub(r"cell/vars/([012])$", lambda m: _CELL_WEIGHTS[m[1]], path[len(group) :])
            names[path] = group, groups.get(group, "") + re.sub("(?<![^/])layers/", "", rest)
    order = [*groups, ""]
    return {path: names[path][1] for path in sorted(names, key=lambda p: order.index(names[p][0]))}


def _groups(model: Config | None, group: str = "", start: str = "") -> Iterator[tuple[str, str]]:
    seen = Counter[str]()
    for name, layer in layers_of(model).items():
        kind = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", layer["class_name"]).lower()
        own = f"{group}layers/{kind}{f'_{seen[kind]}' if seen[kind] else ''}/", f"{start}{name}/"
        seen[kind] += 1
        yield own
        yield from _groups(layer, *own)


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value
