"""Experiment 3: noise and signal on the same channel."""

from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Count, Free
from lstm_jax.tasks.synthetic.hochreiter.trial import Length, Trial, stretched
from lstm_jax.tasks.task import TASKS, Batch

_LIMITS = {"a": (0.2, 0, 0.01), "b": (0.2, 5, 0.04), "c": (0.1, 0, 0.015)}


@TASKS.register("two-sequences")
class TwoSequences(Trial):
    """Say whether a run of noise began with +1 or -1 (Hochreiter and Schmidhuber 1997, task 3).

    The noise has a variance of 0.2. The targets are 1 and 0, or in variant c 0.2 and 0.8.

    Attributes:
        variant: "b" adds the noise to the signal too, and "c" noise of variance 0.1 to the target.
        length: The least number of steps.
        signal: The number of steps at the start that show the class.
    """

    variant: Free[Literal["a", "b", "c"]] = "a"
    length: Free[Length] = 100
    signal: Free[Count] = 3

    output_size = 1
    judged = 256

    def validate(self) -> None:
        if self.signal > self.length:
            raise ValueError(f"signal must not exceed length, {self.length}; got {self.signal}")

    @property
    def limits(self) -> tuple[float, int, float]:
        return _LIMITS[self.variant]

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        length_key, noise_key = jax.random.split(key)
        lengths, longest = stretched(length_key, batch_size, self.length)
        draws = jax.random.normal(noise_key, (batch_size, longest + 2))
        first, noise = draws[:, :1] > 0, 0.2**0.5 * draws[:, 2:]
        signal = jnp.where(first, 1, -1) + noise * (self.variant == "b")
        inputs = jnp.where(jnp.arange(longest) < self.signal, signal, noise)
        clean = jnp.where(first, *((0.2, 0.8) if self.variant == "c" else (1.0, 0.0)))
        taught = clean + 0.1**0.5 * draws[:, 1:2] * (self.variant == "c")
        return Batch(inputs[..., None], jnp.concatenate([taught, clean], axis=1), lengths=lengths)

    def truth(self, batch: Batch) -> Array:
        return batch.targets[:, 1:]
