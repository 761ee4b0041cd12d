"""Supervised training by backpropagation through time, full or truncated."""

from functools import partial
from typing import Any

import jax
import optax  # type: ignore[import-untyped]
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.sharding import spread
from lstm_jax.core.types import Params, State
from lstm_jax.tasks.task import Batch
from lstm_jax.training.gradients import all_finite
from lstm_jax.training.method import METHODS, Learner, Method, MethodConfig, Update
from lstm_jax.training.supervised import Supervised


class BPTT(Supervised, Method):
    """One optimiser step on each batch of the task.

    Where the task's batches continue each other, the state is carried from one to the next, and
    the gradient stops at the boundary.
    """

    def init(self, key: PRNGKeyArray) -> Learner:
        shape = self.task.batch_shapes(self.batch_size).inputs.shape
        params = self.first_params(key)
        return Learner(params, (self.optimizer.build(self.steps).init(params), self._carry(shape)))

    def update(self, learner: Learner, key: PRNGKeyArray, step: Array) -> Update:
        params, (moments, carry) = learner
        batch_key, dropout_key = jax.random.split(key)

        def objective(params: Params, batch: Batch) -> tuple[Array, State]:
            held, (start, batch) = self.start.held(params), spread((carry, batch))
            return self._loss(held, start, batch, step == 0, dropout_key)

        differentiated = partial(jax.value_and_grad(objective, has_aux=True), params)
        (loss, carry), gradients = self.on_batch(differentiated, batch_key, step)
        changes, new_moments = self.optimizer.build(self.steps).update(gradients, moments, params)
        proposed = self.start.kept(optax.apply_updates(params, changes), params), new_moments
        # The moments count too: once Adam's is infinite, every later change is a silent zero.
        sound = all_finite((gradients, proposed))
        params, moments = optax.tree.where(sound, proposed, (params, moments))
        return Update(Learner(params, (moments, carry)), loss, ~sound)


@METHODS.register("bptt")
class BPTTConfig(MethodConfig):
    """Backpropagation through time."""

    def build(self, **shared: Any) -> Method:
        return BPTT(**shared)
