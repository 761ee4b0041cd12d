"""The peephole LSTM and its eight ablations."""

from typing import Literal, NamedTuple

import jax.numpy as jnp
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells.lstm import LSTM, LSTMState
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import zeros
from lstm_jax.core.ops import affine, dense
from lstm_jax.core.types import Count, Free, Horizon, Params, Shape

_UNITS = {"NIG": "fgo", "NFG": "igo", "NOG": "ifg", "CIFG": "igo"}


class FGRState(NamedTuple):
    """The cell state and the output, then the last activations of the three gates."""

    c: Array
    h: Array
    i: Array
    f: Array
    o: Array


OdysseyState = LSTMState | FGRState


@CELLS.register("odyssey")
class Odyssey(Cell):
    """The variants of "LSTM: A Search Space Odyssey" (Greff et al. 2017).

        vanilla         the equations of `Peephole`; each of the others changes one thing
        NIG, NFG, NOG   no input, forget or output gate: it is 1
        NIAF, NOAF      no input or output activation function: no tanh on g, or on c'
        CIFG            coupled input and forget gates: f = 1 - i
        NP              no peepholes
        FGR             full gate recurrence: i, f and o each read the last i, f and o

    Parameters are in the order i, f, g, o, less any gate that the variant lacks. Unlike the
    paper's, they start as `LSTM`'s do, so that one seed gives all variants the same weights.
    `peepholes` and FGR's `gate_kernel` start at zero.

    Attributes:
        features: The width of `c` and `h`.
        variant: The paper's name for the one thing that differs from `Peephole`.
        forget_bias: The forget gate's initial bias. CIFG negates it for i, and NFG ignores it.
        chrono_horizon: If set, replaces `forget_bias` by memory times up to this many steps.
    """

    features: Count
    variant: Literal["vanilla", "NIG", "NFG", "NOG", "NIAF", "NOAF", "CIFG", "NP", "FGR"] = (
        "vanilla"
    )
    forget_bias: Free[float] = 1.0
    chrono_horizon: Free[Horizon | None] = None

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        def without_absent(array: Array) -> Array:
            parts = _by_name(array, "ifgo")
            return jnp.concatenate([parts[unit] for unit in self._units], axis=-1)

        params = LSTM(self.features, self.forget_bias, self.chrono_horizon).init(key, feature_shape)
        if self.variant == "CIFG":
            _, f, g, o = jnp.split(params["bias"], 4)
            params["bias"] = jnp.concatenate([-f, f, g, o])
        params = {name: without_absent(array) for name, array in params.items()}
        if self.variant != "NP":
            params["peepholes"] = jnp.zeros(len(self._gates) * self.features, jnp.float32)
        if self.variant == "FGR":
            params["gate_kernel"] = jnp.zeros((3 * self.features, 3 * self.features), jnp.float32)
        return params

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> OdysseyState:
        kind = FGRState if self.variant == "FGR" else LSTMState
        return kind(*(zeros(batch_shape, self.features) for _ in kind._fields))

    def step(self, params: Params, state: OdysseyState, x: Array) -> tuple[OdysseyState, Array]:
        c, h, *last_gates = state
        net = _by_name(affine(params, x, h), self._units)
        if self.variant == "FGR":
            feedback = dense(jnp.concatenate(last_gates, axis=-1), params["gate_kernel"])
            net |= {name: net[name] + part for name, part in _by_name(feedback, "ifo").items()}

        def gate(name: str, c: Array) -> Array:
            if name not in net:
                return jnp.ones_like(c)
            if self.variant == "NP":
                return sigmoid(net[name])
            return sigmoid(net[name] + _by_name(params["peepholes"], self._gates)[name] * c)

        i = gate("i", c)
        f = 1 - i if self.variant == "CIFG" else gate("f", c)
        g = net["g"] if self.variant == "NIAF" else jnp.tanh(net["g"])
        c = f * c + i * g
        o = gate("o", c)
        expose(i=i, f=f, g=g, o=o)
        h = o * (c if self.variant == "NOAF" else jnp.tanh(c))
        return FGRState(c, h, i, f, o) if self.variant == "FGR" else LSTMState(c, h), h

    @property
    def _units(self) -> str:
        """Those of i, f, g, o that have weights."""
        return _UNITS.get(self.variant, "ifgo")

    @property
    def _gates(self) -> str:
        return self._units.replace("g", "")


def _by_name(array: Array, names: str) -> dict[str, Array]:
    return dict(zip(names, jnp.split(array, len(names), axis=-1), strict=True))
