"""The selected weights and the scalers of a run, in files that need neither its data nor orbax."""

import io
import json
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from lstm_jax.core.types import Params, Shape
from lstm_jax.run.errors import RunError, blame
from lstm_jax.run.store.arrays import from_arrays, to_arrays
from lstm_jax.run.store.folder import RunFolder
from lstm_jax.tasks import Task

_FEATURE_SHAPE = "feature_shape"


def save_params(folder: RunFolder, params: Params, feature_shape: Shape) -> None:
    """Writes `params` with the input shape, from which their own shapes can be checked."""
    content = io.BytesIO()
    arrays = {_FEATURE_SHAPE: np.array(feature_shape, np.int64), **to_arrays(params)}
    np.savez(content, allow_pickle=False, **arrays)
    folder.write(folder.params, content.getvalue())


def save_fitted(folder: RunFolder, task: Task, **added: Any) -> None:
    """Writes the scalers and vocabularies of a loaded task, if it is one that has them."""
    if (fitted := task.fitted | added) or task.fits:
        folder.write_json(folder.fitted, fitted | {"checksum": _checksum(fitted)})


def read_scalers(folder: RunFolder) -> dict[str, Any]:
    """The content of `fitted.json`, checked."""
    with blame(folder.fitted):
        fitted = json.loads(folder.fitted.read_bytes())
    if not isinstance(fitted, dict) or not fitted:
        raise RunError(f"{folder.fitted} is damaged: expected the run's scalers and vocabularies")
    if fitted.pop("checksum", None) not in (None, _checksum(fitted)):
        raise RunError(f"{folder.fitted} is damaged: it does not match its checksum")
    return fitted


def _checksum(fitted: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(fitted).encode())


def read_arrays(path: Path) -> tuple[Shape, dict[str, np.ndarray]]:
    """The input shape that `save_params` wrote, and the weights by name."""
    try:
        with np.load(path, allow_pickle=False) as file:
            if damaged := file.zip.testzip():
                raise ValueError(f"{damaged} does not match its checksum")
            arrays = dict(file)
        return tuple(arrays.pop(_FEATURE_SHAPE).tolist()), arrays
    except Exception as error:  # Damage to an archive can raise nearly any type.
        raise RunError(f"{path} is damaged or of another model: {error}") from error


def read_params(folder: RunFolder, model: Any) -> tuple[Shape, Params]:
    """The input shape and the selected weights, which must be those of `model`."""
    if not folder.params.is_file():
        raise RunError(f"{folder.params} is missing; a run writes it at its first validation")
    feature_shape, arrays = read_arrays(folder.params)
    try:
        template = jax.eval_shape(lambda: model.init(jax.random.key(0), feature_shape))
        return feature_shape, jax.device_put(from_arrays(arrays, template))
    except (ValueError, TypeError) as error:
        raise RunError(f"{folder.params} is damaged or of another model: {error}") from error
