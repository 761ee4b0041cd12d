"""Knowing a function without weights by its values, since its name may be anything."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from lstm_jax.core.types import Shape
from lstm_jax.interop import plain
from lstm_jax.interop.plain import Plain

# Between and beyond the corners of every function below.
_SIZES = np.array([0.1, -0.7, 2.3, -4.0, 9.0, -150.0, -0.1, 0.7, -2.3, 4.0, -9.0, 150.0])


def _log_softmax(x: np.ndarray) -> np.ndarray:
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def _gelu(x: np.ndarray) -> np.ndarray:
    return x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2


# In NumPy, since JAX would compile each of them for each shape.
_SQUASHING: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "steep_hard_sigmoid": lambda x: np.clip(x / 5 + 0.5, 0, 1),
    "hard_tanh": lambda x: np.clip(x, -1, 1),
    "soft_sign": lambda x: x / (1 + abs(x)),
    "softplus": lambda x: np.logaddexp(x, 0),
}
_OTHERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log_softmax": _log_softmax,
    "softmax": lambda x: np.exp(_log_softmax(x)),
    "selu": lambda x: 1.05070098736 * np.where(x > 0, x, 1.67326324235 * np.expm1(x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "exp": np.exp,
    "gelu_tanh": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "gelu": _gelu,
}
_BELOW_ZERO: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "leaky_relu": lambda x: x,
    "elu": np.expm1,
}


def probe(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Random, with small and large values of both signs along every axis."""
    places = np.asarray(sum(np.indices(shape, sparse=True))) + rng.integers(len(_SIZES))
    return (_SIZES[places % len(_SIZES)] * rng.uniform(0.75, 1.25, shape)).astype(np.float32)


def recognised(name: str, x: np.ndarray, y: np.ndarray) -> list[Plain] | None:
    """The layers that map the probe `x` to `y`, if any do. Both have their features last."""
    if np.array_equal(x, y):
        return []
    x, y = (own.reshape(-1, x.shape[-1]).astype(np.float64) for own in (x, y))
    with np.errstate(all="ignore"):
        for layers, values, slack in _candidates(name, x, y):
            if np.isclose(values.astype(np.float32), y, 2e-5, 1e-5 + 2e-5 * slack).all():
                return layers
    return None


def _candidates(
    name: str, x: np.ndarray, y: np.ndarray
) -> Iterator[tuple[list[Plain], np.ndarray, np.ndarray | float]]:
    """Layers, their outputs, and the size of any term whose rounding those may have kept."""

    def layers(function: str) -> list[Plain]:
        return [] if function == "identity" else [plain.activation(name, function)]

    for function, compute in (_SQUASHING | _OTHERS).items():
        yield layers(function), compute(x), 0.0
    for function, compute in _BELOW_ZERO.items():
        alpha = float(f"{y.flat[x.argmin()] / compute(x.min()):.6g}")
        if math.isfinite(alpha):
            yield (
                [plain.activation(name, function, alpha)],
                np.where(x > 0, x, alpha * compute(x)),
                0.0,
            )
    for function, compute in _SQUASHING.items():
        scale, bias = _line(values := compute(x), y)
        scaled = [*layers(function), plain.scaling(name, scale, bias)]
        yield scaled, values * scale + bias, abs(bias)


def _line(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each feature, by least squares. Small values count most, as they are rounded least."""
    weights = 1 / (1 + x**2)
    mean_x, mean_y = (np.average(own, 0, weights) for own in (x, y))
    spread = weights * (x - mean_x)
    slope = (spread * (y - mean_y)).sum(0) / (spread * (x - mean_x)).sum(0)
    return slope, mean_y - slope * mean_x


def name_of(function: Callable[[np.ndarray], np.ndarray]) -> str | None:
    """That of the `Activation` which computes the same, or "identity"."""
    x = probe((len(_SIZES), 4), np.random.default_rng(0))
    match recognised("", x, np.asarray(function(x))):
        case []:
            return "identity"
        case [only]:
            return getattr(only.model, "function", None)
    return None
