"""What `to_torch` builds. No other file imports PyTorch."""

from typing import Any

import numpy as np
import torch  # type: ignore[import-not-found,unused-ignore]

from lstm_jax.core.types import Params


class Chain(torch.nn.Sequential):
    """Passes on the outputs of each recurrent layer, and not its state."""

    def forward(self, input: Any) -> Any:
        for part in self:
            input = part(input)[0] if isinstance(part, torch.nn.RNNBase) else part(input)
        return input


def recurrent(arrays: dict[str, np.ndarray], kind: str, **arguments: Any) -> Any:
    """The layer of that `kind`, whose `state_dict` is `arrays`."""
    inputs, both = arrays["weight_ih_l0"].shape[1], "weight_ih_l0_reverse" in arrays
    layer = getattr(torch.nn, kind)(inputs, batch_first=True, bidirectional=both, **arguments)
    return _loaded(layer, arrays)


def end(params: Params) -> Any:
    """An embedding or a head."""
    if "table" in params:
        return _loaded(torch.nn.Embedding(*params["table"].shape), {"weight": params["table"]})
    bias = {"bias": params["bias"]} if "bias" in params else {}
    inputs, outputs = params["kernel"].shape
    layer = torch.nn.Linear(inputs, outputs, bool(bias))
    return _loaded(layer, {"weight": params["kernel"].T, **bias})


def _loaded(module: Any, arrays: dict[str, np.ndarray]) -> Any:
    module.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    return module
