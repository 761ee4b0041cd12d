"""Three published cells that the library does not ship, written as a user would write them."""

import jax
import jax.numpy as jnp
from jax.nn import sigmoid, softmax
from jaxtyping import Array, PRNGKeyArray

import lstm_jax as lj

Params = dict[str, Array]
State = tuple[Array, Array]


class _WithTwoStates(lj.Cell):
    features: int

    def shapes(self, inputs: int) -> dict[str, tuple[int, ...]]:
        width = 4 * self.features
        return {"W": (inputs, width), "R": (self.features, width), "b": (width,)}

    def init(self, key: PRNGKeyArray, feature_shape: tuple[int, ...]) -> Params:
        shapes = self.shapes(*feature_shape)
        keys = jax.random.split(key, len(shapes))
        return {
            name: jax.random.normal(key, shape) / shape[0] ** 0.5
            for key, (name, shape) in zip(keys, shapes.items(), strict=True)
        }

    def initial_state(self, batch_shape: tuple[int, ...], feature_shape: tuple[int, ...]) -> State:
        return (jnp.zeros((*batch_shape, self.features)),) * 2


def _lstm(p: Params, c: Array, h: Array, x: Array) -> tuple[State, Array]:
    i, f, g, o = jnp.split(x @ p["W"] + h @ p["R"] + p["b"], 4, axis=-1)
    c = sigmoid(f) * c + sigmoid(i) * jnp.tanh(g)
    h = sigmoid(o) * jnp.tanh(c)
    return (c, h), h


class MultiplicativeLSTM(_WithTwoStates):
    """Krause et al. (2016): the input chooses the recurrent transition."""

    def shapes(self, inputs: int) -> dict[str, tuple[int, ...]]:
        return super().shapes(inputs) | {"Wm": (inputs, self.features), "Rm": (self.features,) * 2}

    def step(self, p: Params, state: State, x: Array) -> tuple[State, Array]:
        c, h = state
        return _lstm(p, c, (x @ p["Wm"]) * (h @ p["Rm"]), x)


class MogrifierLSTM(_WithTwoStates):
    """Melis, Kočiský and Blunsom (2020): the input and the state gate each other in turn."""

    rounds: int = 5

    def shapes(self, inputs: int) -> dict[str, tuple[int, ...]]:
        gates = [(self.features, inputs), (inputs, self.features)]
        return super().shapes(inputs) | {f"Q{i}": gates[i % 2] for i in range(self.rounds)}

    def step(self, p: Params, state: State, x: Array) -> tuple[State, Array]:
        c, h = state
        for i in range(self.rounds):
            if i % 2 == 0:
                x = 2 * sigmoid(h @ p[f"Q{i}"]) * x
            else:
                h = 2 * sigmoid(x @ p[f"Q{i}"]) * h
        return _lstm(p, c, h, x)


class OrderedNeuronsLSTM(_WithTwoStates):
    """Shen et al. (2019): master gates order the units from short-lived to long-lived."""

    def shapes(self, inputs: int) -> dict[str, tuple[int, ...]]:
        width = 6 * self.features
        return {"W": (inputs, width), "R": (self.features, width), "b": (width,)}

    def step(self, p: Params, state: State, x: Array) -> tuple[State, Array]:
        c, h = state
        i, f, g, o, master_i, master_f = jnp.split(x @ p["W"] + h @ p["R"] + p["b"], 6, axis=-1)
        master_f = jnp.cumsum(softmax(master_f), axis=-1)
        master_i = 1 - jnp.cumsum(softmax(master_i), axis=-1)
        both = master_f * master_i
        f, i = sigmoid(f) * both + master_f - both, sigmoid(i) * both + master_i - both
        c = f * c + i * jnp.tanh(g)
        h = sigmoid(o) * jnp.tanh(c)
        return (c, h), h


CELLS = [MultiplicativeLSTM, MogrifierLSTM, OrderedNeuronsLSTM]
