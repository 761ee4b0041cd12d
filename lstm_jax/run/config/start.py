"""The `start` section of a config: the weights to fine-tune."""

import dataclasses
from typing import Any, Literal

from lstm_jax.core.settings import Settings

Names = str | tuple[str, ...]


class StartConfig(Settings):
    """An earlier run, or a file of weights.

    Attributes:
        library: Whose names a safetensors or `.npz` file has, if not ours.
        prefix: Picks the recurrent part of another library's model.
        fresh: The weights to draw anew, by the start of their names.
        refit: Fits scalers and vocabularies to the new data, in place of the earlier run's.
        weights, drawn: What was read, and the parts that another library's file does not have. They
            are no part of a config.
        path: The run folder, or the file.
    """

    path: str
    library: Literal["torch", "keras", "flax", "haiku", "onnx"] | None = None
    prefix: Names | None = None
    fresh: Names = ()
    refit: bool = False
    weights: dict[str, Any] = dataclasses.field(
        default_factory=dict, kw_only=True, repr=False, compare=False, metadata={"config": False}
    )
    drawn: tuple[str, ...] = dataclasses.field(default=(), kw_only=True, metadata={"config": False})

    @property
    def fresh_names(self) -> tuple[str, ...]:
        """`fresh`, even if it is one name."""
        return (self.fresh,) if isinstance(self.fresh, str) else self.fresh
