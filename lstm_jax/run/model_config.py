"""The `model` section of a config."""

import dataclasses
from typing import Annotated, Literal

from annotated_types import Gt, Le

from lstm_jax.core.cell import Cell
from lstm_jax.core.settings import Settings
from lstm_jax.core.types import Count, Rate
from lstm_jax.models import (
    Bidirectional,
    Dense,
    Embedding,
    Highway,
    Model,
    Regularized,
    Residual,
    Shortcut,
    Stack,
)
from lstm_jax.models.dropout import is_on
from lstm_jax.models.regularized import Deviation
from lstm_jax.tasks import Task

MAX_LAYERS = 128
_DEFAULT_EMBEDDING = 64
_CONNECTIONS = {"residual": Residual, "highway": Highway, "shortcut": Shortcut}
_EVERY_LAYER = ("locked_dropout", "recurrent_dropout", "drop_connect", "zoneout", "zoneout_c")


class HeadConfig(Settings):
    """The settings of the last `Dense`, other than its width, and `Stack`'s `tied`."""

    use_bias: bool = True
    init_range: Annotated[float, Gt(0)] | None = None
    tied: bool = False


class ModelConfig(Settings):
    """A stack of layers. The task decides the sizes at both ends.

    Attributes:
        cell: A cell or a model, or a list of them with the lowest first.
        layers: How many times `cell` is repeated.
        embedding: The width into which the inputs are embedded. By default, vectors go straight
            in, and tokens get one feature each up to 64.
        bidirectional: How each layer's two directions are merged; true is "concatenate".
        input_noise: On what the first layer reads. The other settings of `Regularized` apply to
            every layer.
    """

    cell: Cell | Model | tuple[Cell | Model, ...]
    layers: Annotated[int, Gt(0), Le(MAX_LAYERS)] = 1
    embedding: Count | None = None
    dropout: Rate = 0.0
    learn_initial_state: bool = False
    bidirectional: Literal[False, True, "concatenate", "sum"] = False
    connection: Literal["residual", "highway", "shortcut"] | None = None
    input_noise: Deviation = 0.0
    locked_dropout: Rate = 0.0
    recurrent_dropout: Rate = 0.0
    drop_connect: Rate = 0.0
    zoneout: Rate = 0.0
    zoneout_c: Rate | None = None
    head: HeadConfig = dataclasses.field(default_factory=HeadConfig)

    def validate(self) -> None:
        if not 1 <= (count := len(self._cells())) <= MAX_LAYERS:
            raise ValueError(f"cell and layers must make 1 to {MAX_LAYERS} layers; got {count}")
        self._stack()  # Refuses settings that do not fit together, before any data is read.

    def build(self, task: Task) -> Stack:
        """The model for a `task` that is loaded, or was saved with a run."""
        stack = self._stack()
        if (task.predicts_inputs or task.continues) and not stack.causal:
            reason = (
                "would read later inputs, which may hold its answers"
                if task.predicts_inputs
                else "cannot carry its state between batches"
            )
            raise ValueError(
                f"a bidirectional model cannot learn {type(task).__name__}: it {reason}"
            )
        embedding = stack.embedding
        if task.vocabulary is not None:
            width = self.embedding or min(task.vocabulary, _DEFAULT_EMBEDDING)
            embedding = Embedding(task.vocabulary, width)
        head = Dense(task.output_size, self.head.use_bias, self.head.init_range)
        return dataclasses.replace(stack, embedding=embedding, head=head, tied=self.head.tied)

    def _cells(self) -> tuple[Cell | Model, ...]:
        return (self.cell if isinstance(self.cell, tuple) else (self.cell,)) * self.layers

    def _stack(self) -> Stack:
        layers = [self._layer(cell) for cell in self._cells()]
        if is_on(self.input_noise):
            layers[0] = Regularized(layers[0], input_noise=self.input_noise)
        embedding = None if self.embedding is None else Dense(self.embedding)
        return Stack(layers, embedding, None, self.dropout, self.learn_initial_state)

    def _layer(self, layer: Cell | Model) -> Cell | Model:
        rates = {name: getattr(self, name) for name in _EVERY_LAYER}
        if any(map(is_on, rates.values())):
            layer = Regularized(layer, **rates)
        if self.bidirectional:
            layer = Bidirectional(
                layer, merge="sum" if self.bidirectional == "sum" else "concatenate"
            )
        return layer if self.connection is None else _CONNECTIONS[self.connection](layer)
