"""Supervised training by backpropagation through time, full or truncated."""

from functools import partial
from typing import Any

import jax
import optax  # type: ignore[import-untyped]
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.sharding import spread
from lstm_jax.core.types import Params, State
from lstm_jax.tasks.task import Batch
from lstm_jax.training import descent
from lstm_jax.training.descent import Descent
from lstm_jax.training.gradients import all_finite, stayed_finite
from lstm_jax.training.method import METHODS, Learner, Method, MethodConfig, Update
from lstm_jax.training.supervised import Supervised
from lstm_jax.training.tallies import Tally


class BPTT(Supervised, Method):
    """One optimiser step on each batch of the task.

    Where the task's batches continue each other, the state is carried from one to the next, and
    the gradient stops at the boundary.
    """

    def init(self, key: PRNGKeyArray) -> Learner:
        shape = self.task.batch_shapes(self.batch_size).inputs.shape
        params = self.first_params(key)
        moments = Descent(self.optimizer, self.steps).init(params)
        return Learner(params, (moments, self._carry(shape)))

    def update(self, learner: Learner, key: PRNGKeyArray, step: Array) -> Update:
        params, (moments, carry) = learner
        batch_key, dropout_key = jax.random.split(key)

        def objective(params: Params, batch: Batch) -> tuple[Array, State]:
            held, (start, batch) = self.start.held(params), spread((carry, batch))
            return self._loss(held, start, batch, step == 0, dropout_key)

        def loss_of(params: Params) -> Array:
            return self.on_batch(lambda batch: objective(params, batch)[0], batch_key, step)

        differentiated = partial(jax.value_and_grad(objective, has_aux=True), params)
        (loss, new_carry), gradients = self.on_batch(differentiated, batch_key, step)
        moved = Descent(self.optimizer, self.steps).move(gradients, moments, params, loss, loss_of)
        proposed = self.start.kept(moved.params, params), moved.moments
        # The moments count too: once Adam's is infinite, every later change is a silent zero.
        sound = all_finite(gradients) & stayed_finite(proposed, (params, moments))
        params, moments = optax.tree.where(sound, proposed, (params, moments))
        return Update(Learner(params, (moments, new_carry)), loss, ~sound, moved.scalars)

    def tallies(self) -> dict[str, Tally]:
        return descent.tallies()

    def weights(self, learner: Learner) -> Params:
        params, (moments, _) = learner
        return self.start.kept(descent.evaluated(params, moments), params)


@METHODS.register("bptt")
class BPTTConfig(MethodConfig):
    """Backpropagation through time."""

    def build(self, **shared: Any) -> Method:
        return BPTT(**shared)
