"""Keras's layers without a state, from their configs and their weights."""

from typing import Any

import numpy as np

from lstm_jax.interop import plain
from lstm_jax.interop.keras_graph import PASS_PREFIX, Config, class_of, unwrapped
from lstm_jax.interop.keras_sources import Source
from lstm_jax.interop.plain import Plain
from lstm_jax.interop.weights import listed

_ALIKE = "relu relu6 elu selu gelu silu mish softplus sigmoid hard_sigmoid tanh hard_tanh softmax"
FUNCTIONS = {name: name for name in (*_ALIKE.split(), "log_softmax", "leaky_relu")}
FUNCTIONS |= {"swish": "silu", "softsign": "soft_sign", "exponential": "exp", "linear": "identity"}
"""Our name for each of Keras's."""

_ACTIVATION_LAYERS = ("Activation", "Softmax", "ELU", "LeakyReLU", "ReLU")
_LEAKY_SLOPE = 0.2
_SMALLEST_DEVIATION = 1e-7


def function_of(recorded: Any, version: tuple[int, ...], path: str) -> str:
    """Our name for an activation in a config."""
    if not isinstance(recorded, str) or recorded not in FUNCTIONS:
        name = recorded.get("class_name") if isinstance(recorded, dict) else recorded
        name = recorded["config"] if name == "function" else name
        raise ValueError(f"cannot import activation={name!r}, which {path!r} has")
    steep = recorded == "hard_sigmoid" and version < (3,)
    return "steep_hard_sigmoid" if steep else FUNCTIONS[recorded]


def read_plain(
    source: Source, path: str, layer: Config, names: list[str], axes: int
) -> list[Plain]:
    """The same function as a layer with the weights `names`, whose inputs have those `axes`."""
    if class_of(layer) == "TimeDistributed":
        return read_plain(source, path, unwrapped(layer), names, axes - 1)
    kind, config = class_of(layer), layer["config"]

    def refusal(setting: str) -> ValueError:
        return ValueError(f"cannot import {setting}={config[setting]}, which {path!r} has")

    def arrays(*ranks: int | None, unused: int = 0) -> list[Any]:
        """In Keras's order, with None where the rank is None."""
        if len(names) != (count := sum(rank is not None for rank in ranks) + unused):
            raise ValueError(f"expected {count} weights in {path!r}; got {listed(names)}")
        left = iter(names)
        return [None if n is None else source.weights.take(next(left), *[None] * n) for n in ranks]

    def vector_if(setting: str) -> int | None:
        return 1 if config.get(setting, True) else None

    def activation(recorded: Any) -> list[Plain]:
        if isinstance(recorded, dict) and class_of(recorded) in _ACTIVATION_LAYERS:
            return read_plain(source, path, recorded, [], axes)
        function = function_of(recorded or "linear", source.version, path)
        slope = _LEAKY_SLOPE if function == "leaky_relu" else None
        return [] if function == "identity" else [plain.activation(path, function, slope)]

    if kind.endswith(("Normalization", "Softmax")):
        last_axis = np.ravel(config.get("axis", -1)).tolist() in ([-1], [axes - 1])
        if not last_axis and (kind != "Normalization" or config["axis"]):
            raise refusal("axis")
    match kind:
        case "Embedding":
            return [plain.embedding(path, *arrays(2))]
        case "Dense":
            kernel, bias = arrays(2, vector_if("use_bias"))
            if bias is not None and bias.shape != kernel.shape[1:]:
                raise ValueError(f"expected {kernel.shape[1]} biases in {path!r}; got {len(bias)}")
            return [plain.dense(path, kernel, bias), *activation(config["activation"])]
        case "Activation":
            return activation(config["activation"])
        case "Softmax":
            return activation("softmax")
        case "ELU":
            return [plain.activation(path, "elu", float(config["alpha"]))]
        case "LeakyReLU":
            slope = config.get("negative_slope", config.get("alpha"))
            return [plain.activation(path, "leaky_relu", _number(slope))]
        case "ReLU":
            slope, top = _number(config.get("negative_slope") or 0), config.get("max_value")
            if _number(config.get("threshold") or 0):
                raise refusal("threshold")
            if top is not None and (_number(top) != 6 or slope):
                raise refusal("max_value")
            function = "leaky_relu" if slope else "relu" if top is None else "relu6"
            return [plain.activation(path, function, slope or None)]
        case "LayerNormalization":
            if config.get("rms_scaling"):  # It divides by the deviation, and not by the RMS.
                raise refusal("rms_scaling")
            affine = arrays(vector_if("scale"), vector_if("center"))
            return [plain.layer_norm(path, config["epsilon"], *affine)]
        case "RMSNormalization":
            return [plain.layer_norm(path, config["epsilon"], arrays(1)[0], center=False)]
        case "BatchNormalization":
            scale, bias, mean, variance = arrays(vector_if("scale"), vector_if("center"), 1, 1)
            return [plain.batch_norm(path, config["epsilon"], mean, variance, scale, bias)]
        case "Normalization":
            moments = [config.get("mean"), config.get("variance")]
            if moments[0] is None:
                rank = 1 if last_axis else 0
                moments = arrays(rank, rank, unused=1)  # The third counts the rows seen.
            mean, variance = map(_numbers, moments)
            deviation = np.maximum(np.sqrt(variance), _SMALLEST_DEVIATION)
            if config.get("invert"):
                return [plain.scaling(path, deviation, mean)]
            return [plain.scaling(path, 1 / deviation, -mean / deviation)]
        case "Rescaling":
            return [plain.scaling(path, _numbers(config["scale"]), _numbers(config["offset"]))]
        case "Identity" | "Masking":
            return []
        case "Flatten" if axes == 2:
            return []
    raise ValueError(f"cannot import {path!r}, which is a {kind}; {PASS_PREFIX}")


def _numbers(value: Any) -> np.ndarray:
    """One, or one for each feature. A config may hold an array as a dict."""
    array = np.array(value["config"]["value"] if isinstance(value, dict) else value, np.float64)
    if any(size > 1 for size in array.shape[:-1]):
        raise ValueError(f"expected one number, or one for each feature; got {array.shape}")
    return np.squeeze(array)


def _number(value: Any) -> float:
    return float(_numbers(value))
