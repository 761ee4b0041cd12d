"""Another library's file, as the first weights of a given model."""

import inspect
from pathlib import Path
from typing import Any

from lstm_jax import interop
from lstm_jax.cells import RNN
from lstm_jax.core.types import Params
from lstm_jax.interop.layers import with_logits
from lstm_jax.models import Stack
from lstm_jax.models.model import parts_of


def imported_for(model: Any, path: Path, library: str, prefix: Any) -> tuple[Stack, Params]:
    """What the file does not show of its cells is taken from the model."""
    if model.decodes:
        raise ValueError("an encoder-decoder can start only from a run, or from an export of one")
    reader, parts = getattr(interop, f"from_{library}"), list(parts_of(model))
    if library == "torch":  # Only its plain RNN has a setting.
        parts = [part for part in parts if isinstance(part, RNN)]
    told: dict[str, Any] = {}
    stated: dict[str, set[Any]] = {"bidirectional": {not model.causal}, "between": {"identity"}}
    for name in inspect.signature(reader).parameters:
        values = stated.get(name) or {getattr(own, name) for own in parts if hasattr(own, name)}
        if len(values) == 1:
            (told[name],) = values
    return with_logits(*reader(path, prefix, **told))
