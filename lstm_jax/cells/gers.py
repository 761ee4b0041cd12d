"""The LSTM of the papers that added the forget gate and the peepholes."""

from typing import Annotated, Literal

import jax
import jax.numpy as jnp
from annotated_types import Ge, Gt, Le
from jax.nn import sigmoid
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.cells._blocks import check_blocks
from lstm_jax.cells.lstm import LSTMState
from lstm_jax.core.cell import CELLS, Cell
from lstm_jax.core.gates import expose
from lstm_jax.core.initializers import input_width, uniform, zeros
from lstm_jax.core.ops import dense
from lstm_jax.core.types import Count, Free, Params, Shape


@CELLS.register("gers")
class Gers(Cell):
    """The LSTM of Gers, Schmidhuber and Cummins (2000), and with peepholes that of 2001 and 2002.

        i', f', g, o' = W x + R h + b           one i, f and o per block, one g per cell
        c' = σ(f' + p_f · c) c + σ(i' + p_i · c) φ(g)
        h' = σ(o' + p_o · c') ψ(c')

    Each gate's peepholes see all cells of its block. Parameters are in the order i, f, g, o.

    Attributes:
        features: The number of cells in all blocks, and the width of `c` and `h`.
        cells_per_block: How many neighbouring cells share their gates.
        peepholes: Whether the gates see the cell state.
        squashing: If true, φ and ψ are those of `LSTM1997`. Otherwise both are the identity.
        decay: If set, a constant in place of the forget gate. With 1, nothing is forgotten.
        gradient: "truncated" is the papers', in which only c' = f c carries error back in time.
        biases: Whether g has a bias as well as the gates.
        input_gate_bias: The input gate's initial bias, one per block.
        forget_gate_bias: The forget gate's, which a cell with `decay` does not have.
        output_gate_bias: The output gate's.
        init_range: Every other parameter starts uniform within ± this.
    """

    features: Count
    cells_per_block: Count = 1
    peepholes: bool = False
    squashing: bool = True
    decay: Annotated[float, Ge(0), Le(1)] | None = None
    gradient: Free[Literal["full", "truncated"]] = "full"
    biases: Literal["all", "gates"] = "all"
    input_gate_bias: Free[tuple[float, ...] | None] = None
    forget_gate_bias: Free[tuple[float, ...] | None] = None
    output_gate_bias: Free[tuple[float, ...] | None] = None
    init_range: Free[Annotated[float, Gt(0)]] = 0.1

    def validate(self) -> None:
        check_blocks(self, "input_gate_bias", "forget_gate_bias", "output_gate_bias")
        if self.decay is not None and self.forget_gate_bias is not None:
            raise ValueError("Gers takes forget_gate_bias or decay, not both")

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        units = sum(self._widths.values())
        shapes = {
            "input_kernel": (input_width(feature_shape), units),
            "recurrent_kernel": (self.features, units),
            "bias": (units,),
            **({"peepholes": (len(self._gates), self.features)} if self.peepholes else {}),
        }
        params = uniform(key, self.init_range, shapes)
        given = {"i": self.input_gate_bias, "f": self.forget_gate_bias, "o": self.output_gate_bias}
        biases = [
            drawn if given.get(name) is None else jnp.asarray(given[name], jnp.float32)
            for name, drawn in self._split(params["bias"], self._widths).items()
            if name in self._biased
        ]
        return {**params, "bias": jnp.concatenate(biases)}

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> LSTMState:
        return LSTMState(c=zeros(batch_shape, self.features), h=zeros(batch_shape, self.features))

    def step(self, params: Params, state: LSTMState, x: Array) -> tuple[LSTMState, Array]:
        c, h = state
        cut = jax.lax.stop_gradient if self.gradient == "truncated" else lambda value: value
        net = dense(x, params["input_kernel"]) + dense(cut(h), params["recurrent_kernel"])
        nets, biases = self._split(net, self._widths), self._split(params["bias"], self._biased)

        def gate(name: str, c: Array) -> Array:
            net = nets[name] + biases[name]
            if self.peepholes:
                net += dense(cut(c), self._by_block(params["peepholes"][self._gates.index(name)]))
            return jnp.repeat(sigmoid(net), self.cells_per_block, axis=-1)

        i, g = gate("i", c), nets["g"] + biases.get("g", 0)
        f = gate("f", c) if self.decay is None else jnp.full_like(c, self.decay)
        g = 2 * jnp.tanh(g / 2) if self.squashing else g
        c = f * c + i * g
        o = gate("o", c)
        expose(i=i, f=f, g=g, o=o)
        h = o * (jnp.tanh(c / 2) if self.squashing else c)
        return LSTMState(c, h), h

    @property
    def _gates(self) -> str:
        return "ifo" if self.decay is None else "io"

    @property
    def _widths(self) -> dict[str, int]:
        blocks = self.features // self.cells_per_block
        return {u: self.features if u == "g" else blocks for u in "ifgo" if u in self._gates + "g"}

    @property
    def _biased(self) -> dict[str, int]:
        return {u: width for u, width in self._widths.items() if u != "g" or self.biases == "all"}

    @staticmethod
    def _split(units: Array, widths: dict[str, int]) -> dict[str, Array]:
        return dict(zip(widths, jax.lax.split(units, [*widths.values()], -1), strict=True))

    def _by_block(self, weights: Array) -> Array:
        """The matrix that takes each cell to its own block's gate."""
        blocks = jnp.eye(self.features // self.cells_per_block, dtype=weights.dtype)
        return weights[:, None] * jnp.repeat(blocks, self.cells_per_block, axis=0)
