"""What `to_torch` builds."""

from typing import Any

import numpy as np
import torch  # type: ignore[import-not-found,unused-ignore]
from torch import nn  # type: ignore[import-not-found,unused-ignore]

from lstm_jax.interop.plain import Plain
from lstm_jax.models import Activation, LayerNorm


class Chain(nn.Sequential):
    """Passes on the outputs of each recurrent layer, and not its state."""

    def forward(self, input: Any) -> Any:
        for part in self:
            input = part(input)[0] if isinstance(part, nn.RNNBase) else part(input)
        return input


class Scale(nn.Module):
    """`x * weight + bias`, feature by feature."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, input: Any) -> Any:
        return input * self.weight + self.bias


class Exp(nn.Module):
    def forward(self, input: Any) -> Any:
        return input.exp()


class SteepHardsigmoid(nn.Module):
    def forward(self, input: Any) -> Any:
        return (0.2 * input + 0.5).clamp(0, 1)


_ACTIVATIONS: dict[str, Any] = {
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "selu": nn.SELU,
    "gelu": nn.GELU,
    "gelu_tanh": lambda: nn.GELU("tanh"),
    "silu": nn.SiLU,
    "mish": nn.Mish,
    "softplus": nn.Softplus,
    "sigmoid": nn.Sigmoid,
    "hard_sigmoid": nn.Hardsigmoid,
    "steep_hard_sigmoid": SteepHardsigmoid,
    "tanh": nn.Tanh,
    "hard_tanh": nn.Hardtanh,
    "soft_sign": nn.Softsign,
    "exp": Exp,
    "softmax": lambda: nn.Softmax(-1),
    "log_softmax": lambda: nn.LogSoftmax(-1),
}


def recurrent(arrays: dict[str, np.ndarray], kind: str, **arguments: Any) -> Any:
    """The layer of that `kind`, whose `state_dict` is `arrays`."""
    inputs, both = arrays["weight_ih_l0"].shape[1], "weight_ih_l0_reverse" in arrays
    layer = getattr(nn, kind)(inputs, batch_first=True, bidirectional=both, **arguments)
    return _loaded(layer, arrays)


def plain(part: Plain) -> Any:
    """A layer without a state."""
    model, params = part.model, part.params
    if isinstance(model, Activation):
        alpha = [] if model.effective_alpha is None else [model.effective_alpha]
        return _ACTIVATIONS[model.function](*alpha)
    if "table" in params:
        return _loaded(nn.Embedding(*params["table"].shape), {"weight": params["table"]})
    bias = {"bias": params["bias"]} if "bias" in params else {}
    if "kernel" in params:
        layer = nn.Linear(len(params["kernel"]), model.features, bool(bias))
        return _loaded(layer, {"weight": params["kernel"].T, **bias})
    width, scale = len(params["scale"]), {"weight": params["scale"]}
    if not isinstance(model, LayerNorm):
        return _loaded(Scale(width), scale | bias)
    if model.center:
        return _loaded(nn.LayerNorm(width, model.epsilon), scale | bias)
    norm = _loaded(nn.RMSNorm(width, model.epsilon), scale)
    if not params["bias"].any():
        return norm
    return nn.Sequential(norm, _loaded(Scale(width), {"weight": np.ones(width), **bias}))


def _loaded(module: Any, arrays: dict[str, np.ndarray]) -> Any:
    module.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    return module
