"""The original LSTM."""

from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
from annotated_types import Gt
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells._blocks import check_blocks
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import chrono, input_width, zeros
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Count, Free, Horizon, Params, Shape


class LSTM1997State(NamedTuple):
    """The cell state and the output, then each block's last input gate and output gate."""

    c: Array
    h: Array
    i: Array
    o: Array


@CELLS.register("lstm1997")
class LSTM1997(Cell):
    """The LSTM of Hochreiter and Schmidhuber (1997): blocks of cells that share two gates.

        i', g, o' = W x + R [h; i; o] + b       one i and one o per block, one g per cell
        c' = c + σ(i') ⊙ (4 σ(g) - 2)
        h' = σ(o') ⊙ (2 σ(c') - 1)

    There is no forget gate, and the gates' activations are fed back along with `h`.

    Attributes:
        features: The number of cells in all blocks, and the width of `c` and `h`.
        cells_per_block: How many neighbouring cells share their gates.
        gradient: "truncated" is the paper's, in which only `c` carries error back in time.
        biases: Which units have a bias. `bias` holds those of i, g, o, or of i, o, or is absent.
        input_gate_bias: One initial bias per block. Negative ones keep `c` from drifting.
        output_gate_bias: Likewise. Staggered ones bring the blocks into use one by one.
        chrono_horizon: If set, draws `input_gate_bias` to suit sequences of up to this length.
        init_range: Every other parameter starts uniform within ± this.
    """

    features: Count
    cells_per_block: Count = 1
    gradient: Free[Literal["full", "truncated"]] = "full"
    biases: Literal["all", "gates", "none"] = "all"
    input_gate_bias: Free[tuple[float, ...] | None] = None
    output_gate_bias: Free[tuple[float, ...] | None] = None
    chrono_horizon: Free[Horizon | None] = None
    init_range: Free[Annotated[float, Gt(0)]] = 0.1

    @property
    def blocks(self) -> int:
        """The number of memory blocks."""
        return self.features // self.cells_per_block

    def validate(self) -> None:
        check_blocks(self, "input_gate_bias", "output_gate_bias")
        for name in ("input_gate_bias", "output_gate_bias", "chrono_horizon"):
            if getattr(self, name) is not None and self.biases == "none":
                raise ValueError(f"LSTM1997.{name} sets biases, but biases is 'none'")
        if self.input_gate_bias is not None and self.chrono_horizon is not None:
            raise ValueError("LSTM1997 takes input_gate_bias or chrono_horizon, not both")

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        input_key, recurrent_key, bias_key, chrono_key = jax.random.split(key, 4)
        units = self.features + 2 * self.blocks

        def uniform(key: PRNGKeyArray, *shape: int) -> Array:
            return jax.random.uniform(key, shape, jnp.float32, -self.init_range, self.init_range)

        kernels = {
            "input_kernel": uniform(input_key, input_width(feature_shape), units),
            "recurrent_kernel": uniform(recurrent_key, units, units),
        }
        if self.biases == "none":
            return kernels
        i, g, o = self._split(uniform(bias_key, units))
        if self.chrono_horizon is not None:
            i = -chrono(chrono_key, self.blocks, self.chrono_horizon)
        if self.input_gate_bias is not None:
            i = jnp.asarray(self.input_gate_bias, jnp.float32)
        if self.output_gate_bias is not None:
            o = jnp.asarray(self.output_gate_bias, jnp.float32)
        return {**kernels, "bias": jnp.concatenate([i, g, o] if self.biases == "all" else [i, o])}

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> LSTM1997State:
        widths = (self.features, self.features, self.blocks, self.blocks)
        return LSTM1997State(*(zeros(batch_shape, width) for width in widths))

    def step(self, params: Params, state: LSTM1997State, x: Array) -> tuple[LSTM1997State, Array]:
        c, h, i, o = state
        fed_back = jnp.concatenate([h, i, o], axis=-1)
        if self.gradient == "truncated":
            fed_back = jax.lax.stop_gradient(fed_back)
        net = dense(x, params["input_kernel"]) + dense(fed_back, params["recurrent_kernel"])
        i, g, o = self._split(self._biased(params, net))
        # The paper's g and h are 2 tanh(z / 2) and tanh(z / 2), which stay accurate near zero.
        i, g, o = sigmoid(i), 2 * jnp.tanh(g / 2), sigmoid(o)
        expose(i=i, g=g, o=o)
        c = c + self._per_cell(i) * g
        h = self._per_cell(o) * jnp.tanh(c / 2)
        return LSTM1997State(c, h, i, o), h

    def _split(self, units: Array) -> list[Array]:
        return jnp.split(units, [self.blocks, self.blocks + self.features], axis=-1)

    def _per_cell(self, gate: Array) -> Array:
        return jnp.repeat(gate, self.cells_per_block, axis=-1)

    def _biased(self, params: Params, net: Array) -> Array:
        if self.biases == "gates":
            i, o = jnp.split(params["bias"], 2)
            return net + jnp.concatenate([i, jnp.zeros(self.features, i.dtype), o])
        return net + params["bias"] if self.biases == "all" else net
