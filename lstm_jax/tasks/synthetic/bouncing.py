"""Predicting the next frame of a tiny video."""

from typing import Annotated

import jax
import jax.numpy as jnp
from annotated_types import Ge
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Free
from lstm_jax.tasks.scores import mean_squared_error
from lstm_jax.tasks.scoring import guess_scores
from lstm_jax.tasks.task import TASKS, Batch, Scores, Task, batchwise

_BLOB_WIDTH = 1.5


@TASKS.register("bouncing")
class Bouncing(Task):
    """Predict the next frame of a blob that moves one pixel per step and bounces off the walls.

    Frames are `(size, size, 1)`. One frame does not show the direction, so the first prediction
    is not scored. The baseline repeats the frame that it was given.

    Attributes:
        size: The pixels along each side of a frame.
        length: The number of frames in a sequence.
    """

    size: Free[Annotated[int, Ge(4)]] = 12
    length: Free[Annotated[int, Ge(2)]] = 8

    objective = "mse"
    output_size = 1
    predicts_inputs = True

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        draws, wall = jax.random.uniform(key, (batch_size, 1, 3)), self.size - 1
        start, angle = wall * draws[..., :2], 2 * jnp.pi * draws[..., 2:]
        velocity = jnp.concatenate([jnp.sin(angle), jnp.cos(angle)], axis=-1)
        straight = start + jnp.arange(self.length + 1)[:, None] * velocity
        # Bouncing is a straight line, folded at the walls.
        centre = wall - jnp.abs(straight % (2 * wall) - wall)
        profiles = jnp.exp(-0.5 * ((jnp.arange(self.size) - centre[..., None]) / _BLOB_WIDTH) ** 2)
        frames = profiles[:, :, 0, :, None, None] * profiles[:, :, 1, None, :, None]
        scored = jnp.broadcast_to(jnp.arange(self.length) > 0, (batch_size, self.length))
        return Batch(frames[:, :-1], frames[:, 1:], scored)

    @batchwise
    def score(self, predictions: Array, batch: Batch) -> Scores:
        return {"mse": mean_squared_error(predictions, batch.targets, batch.scored)}

    def baseline(self) -> dict[str, float]:
        return guess_scores(self, [self.held_out("test")], lambda batch: batch.inputs)
