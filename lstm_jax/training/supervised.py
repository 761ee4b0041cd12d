"""What the methods that learn from a task's targets share."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.sharding import spread
from lstm_jax.core.types import Params, Shape, State
from lstm_jax.models import EncoderDecoder
from lstm_jax.models.feed_forward import FeedForward
from lstm_jax.tasks.scoring import Predictor, split_scores
from lstm_jax.tasks.task import Batch, HeldOut, Sampler, Scores, Split
from lstm_jax.training.buckets import bucket_at
from lstm_jax.training.judge import Judge


class Supervised(Judge):
    """Scores a model by a task's targets. A method adds `init` and `update`."""

    def on_batch(self, function: Callable[[Batch], Any], key: PRNGKeyArray, step: Array) -> Any:
        """`function` of the training batch of `step`, whichever bucket that is from."""

        def drawn(sample: Sampler) -> Any:
            return function(sample(key, self.batch_size, step))

        sizes, samples = zip(*self.task.samplers(), strict=True)
        return jax.lax.switch(
            bucket_at(step, sizes), [functools.partial(drawn, s) for s in samples]
        )

    def loss(self, params: Params, key: PRNGKeyArray, step: Array) -> Array:
        first = jnp.bool(True)
        return self.on_batch(lambda batch: self._loss(params, None, batch, first)[0], key, step)

    def evaluate(self, params: Params, split: Split) -> Scores:
        return split_scores(self.task, self.task.held_outs(split), self.predictor(params))

    def predictor(self, params: Params) -> Predictor:
        """The model with these weights, going through held-out batches in their order."""

        def through(held_out: HeldOut, keep: Callable[[Any, Batch], Any]) -> Any:
            def predict(carry: State, index: Array) -> tuple[State, Any]:
                batch = spread(held_out.batch(index))
                carry, predictions = self._run(params, carry, batch, index == 0)
                return carry, keep(predictions, batch)

            carry = self._carry(jax.eval_shape(held_out.batch, jnp.int32(0)).inputs.shape)
            return jax.lax.scan(predict, carry, jnp.arange(held_out.batches))[1]

        return through

    def _loss(
        self,
        params: Params,
        carry: State | None,
        batch: Batch,
        first: Array,
        dropout_key: PRNGKeyArray | None = None,
    ) -> tuple[Array, State | None]:
        state, predictions = self._run(params, carry, batch, first, dropout_key)
        scores = self.task.score(predictions, batch)
        if not isinstance(scores, dict) or any(map(jnp.ndim, scores.values())):
            raise ValueError("the task's score must return a dict of scalars")
        for name in (self.task.objective, self.goal.metric):
            if name not in scores:
                raise ValueError(f"the task's score must return a scalar named {name!r}")
        return scores[self.task.objective], state

    def _carry(self, input_shape: Shape) -> State | None:
        if not self.task.continues or isinstance(self.model, EncoderDecoder):
            return None
        return self.model.initial_state(input_shape[:1], input_shape[2:])

    def _run(
        self,
        params: Params,
        carry: State | None,
        batch: Batch,
        first: Array,
        dropout_key: PRNGKeyArray | None = None,
    ) -> tuple[State | None, Any]:
        options: dict[str, Any] = {"chunk": self.chunk, "backend": self.backend}
        options |= {"training": dropout_key is not None, "key": dropout_key}
        if isinstance(self.model, EncoderDecoder):
            forced = batch.inputs, batch.targets, batch.lengths
            state, predictions = None, self.model.apply(params, *forced, **options)[0]
        else:
            model = self.model
            if batch.steps is not None:
                model = dataclasses.replace(model, head=_AtSteps(model.head, batch.steps))
            options |= {"reset": self._reset(batch, first), "outputs": self.task.outputs}
            state, predictions = model.apply(params, batch.inputs, carry, batch.lengths, **options)
        return (state if self.task.continues else None), predictions

    def _reset(self, batch: Batch, first: Array) -> Array | None:
        if not self.task.continues:
            return batch.reset
        # A reset, unlike the first carry, reaches an initial state that is learned.
        reset = jnp.zeros(batch.inputs.shape[:2], bool) if batch.reset is None else batch.reset
        return reset | (first & (jnp.arange(reset.shape[1]) == 0))


class _AtSteps(FeedForward):
    """A head that reads only some steps of each row, since it may be by far the largest layer."""

    head: Any
    steps: Array

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        return self.head.init(key, feature_shape)

    def output_shape(self, feature_shape: Shape) -> Shape:
        return self.head.output_shape(feature_shape)

    def transform(self, params: Params, x: Array) -> Array:
        return self.head.transform(params, x[jnp.arange(len(x))[:, None], self.steps])
