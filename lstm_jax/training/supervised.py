"""What the methods that learn from a task's targets share."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.sharding import spread
from lstm_jax.core.types import Params, Shape, State
from lstm_jax.models.buffers import Ledger
from lstm_jax.models.heads import apply_at
from lstm_jax.models.precision import widened
from lstm_jax.tasks.scoring import Predictor, split_scores
from lstm_jax.tasks.task import Batch, HeldOut, Sampler, Scores, Split
from lstm_jax.training.buckets import bucket_at, furthest
from lstm_jax.training.judge import Judge


class Left(NamedTuple):
    """What a batch leaves: any carried state, the params with new buffers, and terms to log."""

    carry: State | None
    params: Params
    loss: Array
    """The task's own."""
    penalty: Array
    """The rest of the objective, or NaN if the model has no penalties."""


class Supervised(Judge):
    """Scores a model by a task's targets."""

    model: Any

    def validate(self) -> None:
        super().validate()
        task = self.task
        if task.decodes != self.model.decodes:
            needs = "needs an" if task.decodes else "has no targets to feed to an"
            raise ValueError(f"{type(task).__name__} {needs} EncoderDecoder")
        if (task.predicts_inputs or task.continues) and not self.model.causal:
            reason = (
                "would read later inputs, which may hold its answers"
                if task.predicts_inputs
                else "cannot carry its state between batches"
            )
            raise ValueError(
                f"a bidirectional model cannot learn {type(task).__name__}: it {reason}"
            )
        if task.continues and not self.model.carries_state:
            warnings.warn(
                f"the batches of {type(task).__name__} continue each other, but this model carries "
                "no state: it reads each one afresh, in training and in evaluation",
                stacklevel=1,
            )

    def on_batch(self, function: Callable[[Batch], Any], key: PRNGKeyArray, step: Array) -> Any:
        """`function` of the training batch of `step`, whichever bucket that is from."""

        def drawn(sample: Sampler) -> Any:
            return function(sample(key, self.batch_size, step))

        sizes, samples = zip(*self.task.samplers(), strict=True)
        chosen = self.task.sampler_at(furthest(step), self.batch_size)
        chosen = bucket_at(step, sizes) if chosen is None else furthest(chosen)
        return jax.lax.switch(chosen, [functools.partial(drawn, s) for s in samples])

    def loss(self, params: Params, key: PRNGKeyArray, step: Array) -> Array:
        first = jnp.bool(True)
        return self.on_batch(lambda batch: self.objective(params, None, batch, first)[0], key, step)

    def evaluate(self, params: Params, split: Split) -> Scores:
        scores = split_scores(self.task, self.task.held_outs(split), self.predictor(params))
        return _with_scalar(scores, self.goal.metric)

    def outputs(self, params: Params, batch: Batch) -> Any:
        return self._run(params, None, spread(batch), jnp.bool(True))[1]

    def predictor(self, params: Params) -> Predictor:
        """The model with these weights, going through held-out batches in their order."""

        def through(held_out: HeldOut, keep: Callable[[Any, Batch], Any]) -> Any:
            def predict(carry: State, index: Array) -> tuple[State, Any]:
                batch = spread(held_out.batch(index))
                carry, predictions = self._run(params, carry, batch, index == 0)
                return carry, keep(predictions, batch)

            carry = self.first_carry(jax.eval_shape(held_out.batch, jnp.int32(0)).inputs.shape)
            return jax.lax.scan(predict, carry, jnp.arange(held_out.batches))[1]

        return through

    def objective(
        self,
        params: Params,
        carry: State | None,
        batch: Batch,
        first: Array,
        key: PRNGKeyArray | None = None,
    ) -> tuple[Array, Left]:
        """The task's, plus the model's penalties. With a `key`, the model is in training."""
        ledger = Ledger(params)
        noise = {"training": key is not None, "key": key}
        carry, predictions = self._run(ledger.params, carry, batch, first, ledger=ledger, **noise)
        scores = _with_scalar(self.task.score(predictions, batch), self.task.objective)
        loss = scores[self.task.objective]
        penalty = jnp.float32(sum(ledger.penalties) if ledger.penalties else jnp.nan)
        return sum(ledger.penalties, loss), Left(carry, ledger.updated(), loss, penalty)

    def first_carry(self, input_shape: Shape) -> State | None:
        """The state before the first batch, or None if each batch starts afresh."""
        if not self._carries:
            return None
        return self.model.initial_state(input_shape[:1], input_shape[2:])

    @property
    def _carries(self) -> bool:
        return self.task.continues and self.model.carries_state

    def _run(
        self, params: Params, carry: State | None, batch: Batch, first: Array, **options: Any
    ) -> tuple[State | None, Any]:
        params, model = self.narrowed(params), self.model
        options |= {"chunk": self.chunk, "backend": self.backend}
        if self.task.decodes:
            forced = batch.inputs, batch.targets, batch.lengths
            return None, model.apply(params, *forced, **options)[0]
        options |= {"reset": self._reset(batch, first), "outputs": self.task.outputs}
        given = params, batch.inputs, carry, batch.lengths
        state, predictions = apply_at(batch.steps, model, *given, **options)
        steps = batch.inputs if batch.steps is None else batch.steps
        self.check_outputs(predictions, steps.shape[: 2 if self.task.outputs == "all" else 1])
        return (state if self._carries else None), widened(predictions)

    def _reset(self, batch: Batch, first: Array) -> Array | None:
        if not self._carries:
            return batch.reset if self.task.resets_within else None
        # A reset, unlike the first carry, reaches an initial state that is learned.
        reset = jnp.zeros(batch.inputs.shape[:2], bool) if batch.reset is None else batch.reset
        return reset | (first & (jnp.arange(reset.shape[1]) == 0))


def _with_scalar(scores: Any, name: str) -> Scores:
    if not isinstance(scores, dict) or any(map(jnp.ndim, scores.values())):
        raise ValueError("the task's score must return a dict of scalars")
    if name not in scores:
        raise ValueError(f"the task's score must return a scalar named {name!r}")
    return scores
