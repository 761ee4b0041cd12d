"""An average of the weights, which is validated and kept in their place."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from annotated_types import Ge, Gt, Le
from jaxtyping import Array

from lstm_jax.core.settings import Settings
from lstm_jax.core.types import Params, Rate
from lstm_jax.models.buffers import learned, with_learned


class Averaged(NamedTuple):
    """Of the weights after each of the last `steps`."""

    mean: Params
    steps: Array
    triggered: Array
    recent: Array
    """The last `patience` validation losses, oldest first."""
    earlier: Array
    """The lowest of those before them."""

    def weights(self, current: Params) -> Params:
        """The mean, with the `current` buffers. Until it has begun, `current` itself."""
        return with_learned(current, self.mean)


class Average(Settings):
    """The average of the weights after each step. Training itself goes on from the latest.

    Attributes:
        decay: Each step counts this much less than the next. By default, all count alike.
        start: The steps to leave out.
        patience: Also wait for a validation that is worse than the best of those before the last
            this many: the non-monotone trigger of Merity, Keskar and Socher (2018).
    """

    decay: Rate | None = None
    start: Annotated[int, Ge(0), Le(2**31 - 1)] = 0
    patience: Annotated[int, Gt(0), Le(10_000)] | None = None

    def init(self, params: Params) -> Averaged:
        """Before the first step."""
        recent, worst = jnp.full(self.patience or 1, jnp.inf, jnp.float32), jnp.float32(jnp.inf)
        triggered = jnp.bool(self.patience is None)
        return Averaged(learned(params), jnp.int32(0), triggered, recent, worst)

    def add(self, averaged: Averaged, params: Params, step: Array) -> Averaged:
        """With the weights that step number `step`, counted from 0, has left."""
        steps = averaged.steps + (averaged.triggered & (step >= self.start))
        share = 1 / jnp.maximum(steps, 1)
        if self.decay is not None:
            # Normalised over the steps so far, so that the first weights get no undue share.
            log_decay = jnp.log(jnp.float32(self.decay))
            share = jnp.expm1(log_decay) / jnp.expm1(log_decay / share)

        def moved(mean: Array, new: Array) -> Array:
            return jnp.where(steps > 1, mean + share * (new - mean), new).astype(mean.dtype)

        mean = jax.tree.map(moved, averaged.mean, learned(params))
        return averaged._replace(mean=mean, steps=steps)

    def validated(self, averaged: Averaged, loss: Array) -> Averaged:
        """After a validation, of whose `loss` less is better."""
        return averaged._replace(
            triggered=averaged.triggered | (loss > averaged.earlier),
            recent=jnp.append(averaged.recent[1:], loss),
            earlier=jnp.minimum(averaged.earlier, averaged.recent[0]),
        )
