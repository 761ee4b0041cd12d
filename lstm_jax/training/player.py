"""What the methods that learn from rewards share."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Params
from lstm_jax.models import Model
from lstm_jax.models.precision import widened
from lstm_jax.tasks.control import episodes
from lstm_jax.tasks.control.environment import Environment
from lstm_jax.tasks.control.policy import likeliest
from lstm_jax.tasks.task import Scores, Split
from lstm_jax.training.judge import Judge


class Player(Judge):
    """Scores a model by the episodes that it plays."""

    task: Environment
    model: Model

    def validate(self) -> None:
        if not self.task.played:
            raise ValueError(
                f"{type(self.task).__name__} gives no rewards; set method.type to bptt or evolution"
            )
        super().validate()
        self.require_state("an environment")

    def evaluate(self, params: Params, split: Split) -> Scores:
        """With the likeliest actions."""
        return episodes.held_out_scores(self.task, self._policy(params), split)

    def loss(self, params: Params, key: PRNGKeyArray, step: Array) -> Array:
        """Minus the mean return of a batch of episodes."""
        return -jnp.mean(episodes.play(self.task, self._policy(params), key, self.batch_size).total)

    def _policy(self, params: Params) -> episodes.Policy:
        def net(*arguments: Any, **options: Any) -> Any:
            state, outputs = self.model.apply(weights, *arguments, **options)
            self.check_outputs(outputs, outputs.shape[:2])
            return widened((state, outputs))

        weights = self.narrowed(params)
        return likeliest(self.task, net, self.backend)
