"""A run as one file, which needs neither its folder nor this package."""

import json
from pathlib import Path

import numpy as np

from lstm_jax.interop.serving import as_artefact, as_onnx, bare_service
from lstm_jax.run.config.saved import read_run
from lstm_jax.run.config.schema import to_tree
from lstm_jax.run.errors import RunError, blame
from lstm_jax.run.store.arrays import to_arrays
from lstm_jax.run.store.files import require_unused, write_files
from lstm_jax.run.store.folder import RunFolder
from lstm_jax.run.store.weights import read_arrays

SUFFIXES = ".onnx", ".safetensors", ".jax"


def export(run: Path, file: Path) -> list[str]:
    """Writes the format that the name of `file` ends in, and returns lines that describe it."""
    if (suffix := file.suffix.lower()) not in SUFFIXES:
        raise RunError(f"the file's name must end in one of {', '.join(SUFFIXES)}; got {file}")
    require_unused([file])
    (config, model, params), folder = read_run(run), RunFolder(run)
    task, notes = config.task, {"producer": "lstm_jax", "config": json.dumps(to_tree(config))}
    notes |= {"fitted": json.dumps(task.fitted)} if task.fitted else {}
    if suffix == ".safetensors":
        import safetensors.numpy

        arrays = {name: np.ascontiguousarray(array) for name, array in to_arrays(params).items()}
        return _written({file: safetensors.numpy.save(arrays, notes)})
    if model.decodes:
        raise RunError("an encoder-decoder can be exported only as .safetensors")
    if task.outputs == "last" and not model.causal:
        raise RunError("a bidirectional model's last output can be exported only as .safetensors")

    shape, _ = read_arrays(folder.params)
    own = task.service()
    service = own or bare_service(model, params, shape)
    legend = own.legend if own else task.legend
    if suffix == ".jax":
        with blame("cannot export"):
            content = as_artefact(model, params, shape, service)
    else:
        try:
            graph = as_onnx(model, params, shape, service, notes | {"legend": json.dumps(legend)})
        except ValueError as error:
            raise RunError(f"{error}; a name that ends in .jax takes any model") from error
        content = graph.SerializeToString()
    lines = [
        f"input  {name}: {dtype}({', '.join(map(str, sizes))})"
        for name, (sizes, dtype) in service.inputs.items()
    ]
    if task.fits and own is None:
        lines.append(f"xs must be prepared as in training, with the values in {folder.fitted}")
    if config.train.dtype != "float32":
        lines.append(f"it computes in float32, where the run rounded to {config.train.dtype}")
    files = {}
    if legend and suffix == ".jax":  # That format has no metadata.
        files[file.with_name(f"{file.name}.json")] = json.dumps(legend).encode()
    return lines + _written(files | {file: content})


def _written(files: dict[Path, bytes]) -> list[str]:
    write_files(files)
    return [f"wrote  {file}" for file in files]
