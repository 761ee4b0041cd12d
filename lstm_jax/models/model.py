"""The model protocol."""

import abc
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import jax
from jaxtyping import ArrayLike, PRNGKeyArray

from lstm_jax.core.cell import Cell
from lstm_jax.core.registry import Registry
from lstm_jax.core.sequences import check_options, move_axis, read_sequences
from lstm_jax.core.settings import Settings
from lstm_jax.core.types import Backend, Outputs, Params, Shape, State
from lstm_jax.models.buffers import Ledger
from lstm_jax.models.call import Call
from lstm_jax.models.precision import like_weights


class Model(Settings, abc.ABC):
    """A function of whole sequences. Like a cell, it holds settings and never weights.

    `apply` checks its arguments once, and hands them to `forward` as a `Call`. A model made of
    others calls their `forward` in turn. Parameters under a key "buffers" are not learned:
    `forward` gives their new values, and any penalties, to `call.ledger` if there is one.
    """

    decodes: ClassVar[bool] = False
    weightless: ClassVar[bool] = False

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        """Draws the parameters, as nested dicts, for inputs of `feature_shape` per step."""

    @abc.abstractmethod
    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> State:
        """The state before the first step, unless that is learned or given."""

    @abc.abstractmethod
    def output_shape(self, feature_shape: Shape) -> Shape:
        """The feature shape of one output step."""

    @abc.abstractmethod
    def forward(self, params: Params, xs: Any, call: Call) -> tuple[State, Any]:
        """The final state and the outputs for batch-major `xs`, with the meaning of `unroll`."""

    @property
    def num_feature_axes(self) -> int:
        """How many trailing axes one input has: 0 for tokens, 1 for vectors."""
        return 1

    def feature_axes_of(self, xs: Any) -> int:
        """`num_feature_axes`, unless a model tells that from its inputs."""
        return self.num_feature_axes

    @property
    def causal(self) -> bool:
        """Whether no output depends on a later input, so that the model can stream."""
        return all(part.causal for part in self._nested() if isinstance(part, Model))

    @property
    def ignores_padding(self) -> bool:
        """Whether masked steps, however many, are sure to change no output."""
        return all(part.ignores_padding for part in self._nested() if isinstance(part, Model))

    @property
    def carries_state(self) -> bool:
        """Whether a call can go on from the state that another returned."""
        models = (part for part in self._nested() if isinstance(part, Model))
        return self.causal and all(part.carries_state for part in models)

    @property
    def needs_raw_inputs(self) -> bool:
        """Whether a cell inside does; see `Cell`."""
        return any(part.needs_raw_inputs for part in self._nested())

    def sections(self) -> dict[str, Any]:
        """The parts that fine-tuning compares one by one, by the names of their parameters."""
        return {}

    def plain(self) -> "Cell | Model":
        """The same function outside training, with wrappers dropped and defaults spelt out."""
        return self

    def reader(self, params: Params, xs: Any) -> tuple["Model", Params, Any]:
        """The part that reads one sequence, its parameters, and the steps in its order."""
        return self, params, xs

    def apply(
        self,
        params: Params,
        xs: Any,
        state: State | None = None,
        lengths: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
        reset: ArrayLike | None = None,
        reverse: bool = False,
        time_major: bool = False,
        outputs: Outputs = "all",
        chunk: int | None = None,
        backend: Backend = "auto",
        initial_state: State | None = None,
        training: bool = False,
        key: PRNGKeyArray | None = None,
        ledger: Ledger | None = None,
    ) -> tuple[State, Any]:
        """Runs the model over `xs`, and returns the final state and the outputs.

        `training` turns on the regularisers, which draw from `key`, and a `ledger` collects
        penalties and new buffers. The rest is as for `unroll`.
        """
        check_options(chunk, outputs, backend)
        xs, mask, reset, batch_shape = read_sequences(
            xs, self.feature_axes_of(xs), lengths, mask, reset, time_major
        )
        call = Call(
            batch_shape=batch_shape,
            state=state,
            initial_state=initial_state,
            mask=mask,
            reset=reset,
            reverse=reverse,
            outputs=outputs,
            chunk=chunk,
            backend=backend,
            training=training,
            key=key,
            ledger=ledger,
        )
        xs = like_weights(xs, params) if self._rounds_inputs else xs
        state, ys = self.forward(params, xs, call)
        return state, move_axis(ys, len(batch_shape), 0) if time_major and outputs == "all" else ys

    @property
    def _rounds_inputs(self) -> bool:
        """Whether its inputs may be rounded to the type of narrow weights."""
        models = (part for part in self._nested() if isinstance(part, Model))
        return not self.needs_raw_inputs and all(part._rounds_inputs for part in models)

    @property
    def _maps_channels(self) -> bool:
        """Whether it maps the last axis of inputs of any shape, as `Dense` does."""
        nested = self._nested()
        return bool(nested) and all(isinstance(n, Model) and n._maps_channels for n in nested)

    def _nested(self) -> list["Cell | Model"]:
        """The cells and models among the settings."""
        leaves = jax.tree.leaves(
            self, is_leaf=lambda node: node is not self and isinstance(node, Cell | Model)
        )
        return [leaf for leaf in leaves if isinstance(leaf, Cell | Model)]


def parts_of(model: Cell | Model) -> Iterator[Cell | Model]:
    """It, and every cell and model inside it, lowest layer first."""
    yield model
    for part in model._nested() if isinstance(model, Model) else ():
        yield from parts_of(part)


def check_names(params: Params, expected: Iterable[str]) -> None:
    """Raises `ValueError` unless `params` has an entry for each part of a model, and no other."""
    if sorted(params) != sorted(expected):
        raise ValueError(f"expected params named {sorted(expected)}; got {sorted(params)}")


MODELS: Registry[Model] = Registry("model", Model, shipped="lstm_jax.models")
