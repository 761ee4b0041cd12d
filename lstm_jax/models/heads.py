"""Changing the last layer of any model."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Params, Shape, State
from lstm_jax.models.feed_forward import Dense, FeedForward
from lstm_jax.models.model import Model
from lstm_jax.models.stack import Stack


def with_head(model: Model, head: FeedForward) -> Stack:
    """`head` takes the place of a stack's own, and goes on top of any other model."""
    if isinstance(model, Stack):
        return dataclasses.replace(model, head=head, tied=False)
    return Stack([model], head=head)


def without_head(model: Any) -> Stack | None:
    """What lies below a `Dense` head that has weights of its own, if there is one."""
    if isinstance(model, Stack) and isinstance(model.head, Dense) and not model.tied:
        return dataclasses.replace(model, head=None)
    return None


def apply_at(
    steps: Array | None, model: Model, *arguments: Any, **options: Any
) -> tuple[State, Any]:
    """`model.apply`, with the outputs of only some `steps` of each row, `(batch, count)`."""
    if steps is None:
        return model.apply(*arguments, **options)
    if isinstance(model, Stack) and model.head is not None:
        model = dataclasses.replace(model, head=_AtSteps(model.head, steps))
        return model.apply(*arguments, **options)
    state, ys = model.apply(*arguments, **options)
    return state, _picked(ys, steps)


class _AtSteps(FeedForward):
    """A head that reads only some steps of each row, since it may be by far the largest layer."""

    head: Any
    steps: Array

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        return self.head.init(key, feature_shape)

    def output_shape(self, feature_shape: Shape) -> Shape:
        return self.head.output_shape(feature_shape)

    def transform(self, params: Params, x: Array) -> Array:
        return self.head.transform(params, _picked(x, self.steps))


def _picked(xs: Array, steps: Array) -> Array:
    return xs[jnp.arange(len(xs))[:, None], steps]
