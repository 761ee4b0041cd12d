"""Layers that see one step at a time and keep no state."""

import abc
from typing import Annotated

import jax
import jax.numpy as jnp
from annotated_types import Gt
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.initializers import input_kernel, input_width, uniform
from lstm_jax.core.ops import dense
from lstm_jax.core.params import check_params
from lstm_jax.core.types import Count, Free, Params, Rate, Shape, State
from lstm_jax.models.call import Call
from lstm_jax.models.dropout import dropout_scales, is_on
from lstm_jax.models.model import MODELS, Model


class FeedForward(Model):
    """The same function at every step. Subclasses write `init`, `output_shape` and `transform`."""

    @abc.abstractmethod
    def transform(self, params: Params, x: Array) -> Array:
        """The output for `x`, with any leading axes."""

    def initial_state(self, batch_shape: Shape, feature_shape: Shape) -> State:
        return ()

    def forward(self, params: Params, xs: Array, call: Call) -> tuple[State, Array]:
        ys = call.zero_masked(self.transform(params, call.zero_masked(xs)))
        return (), call.select_outputs(ys)

    @property
    def _maps_channels(self) -> bool:
        return self.num_feature_axes == 1


@MODELS.register("dense")
class Dense(FeedForward):
    """An affine map of each step: the usual head, giving logits or regression outputs.

        y = x @ kernel + bias

    Of a feature shape with several axes it maps the last, the channels.

    Attributes:
        features: The width of the output.
        init_range: If set, the parameters start uniform within ± this, as in the early papers.
        use_bias: If false, the map is linear.
    """

    features: Count
    use_bias: bool = True
    init_range: Free[Annotated[float, Gt(0)] | None] = None

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        if self.init_range is not None:
            shapes: dict[str, Shape] = {"kernel": (_channels(feature_shape), self.features)}
            shapes |= {"bias": (self.features,)} if self.use_bias else {}
            return uniform(key, self.init_range, shapes)
        bias = {"bias": jnp.zeros(self.features, jnp.float32)} if self.use_bias else {}
        return {"kernel": input_kernel(key, _channels(feature_shape), self.features), **bias}

    def output_shape(self, feature_shape: Shape) -> Shape:
        return (*feature_shape[:-1], self.features)

    def transform(self, params: Params, x: Array) -> Array:
        check_params(self, params, x.shape[-1:])
        return dense(x, params["kernel"]) + params.get("bias", 0)


class Embedding(FeedForward):
    """A learned vector for each integer token. Its feature shape is `()`.

    A token outside `0..vocabulary - 1` raises, or gives NaN where it is traced and so cannot.
    Masked steps may hold any token.

    Attributes:
        vocabulary: The number of distinct tokens.
        features: The width of each vector.
        init_range: If set, the table starts uniform within ± this, and not at unit variance.
        word_dropout: While training, drops whole rows of the table, so that a token is missing
            wherever it comes in the batch (Gal and Ghahramani 2016). A tied head keeps them.
    """

    vocabulary: Count
    features: Count
    init_range: Free[Annotated[float, Gt(0)] | None] = None
    word_dropout: Free[Rate] = 0.0

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        if feature_shape not in ((), []):
            raise ValueError(f"expected the feature shape () of tokens; got {feature_shape}")
        if self.init_range is not None:
            return uniform(key, self.init_range, {"table": (self.vocabulary, self.features)})
        # Unit variance, which is what the next layer's initialiser assumes of its inputs.
        return {"table": jax.random.normal(key, (self.vocabulary, self.features), jnp.float32)}

    def output_shape(self, feature_shape: Shape) -> Shape:
        return (self.features,)

    def transform(self, params: Params, x: Array) -> Array:
        table, shape = jnp.asarray(params["table"]), (self.vocabulary, self.features)
        if table.shape != shape:
            raise ValueError(f"expected an embedding table of shape {shape}; got {table.shape}")
        if not jnp.issubdtype(x.dtype, jnp.integer):
            raise ValueError(f"tokens must be integers; got {x.dtype}")
        tokens = x.astype(int)
        unknown = (tokens < 0) | (tokens >= self.vocabulary)
        if not isinstance(unknown, jax.core.Tracer) and unknown.any():
            raise ValueError(
                f"tokens must lie between 0 and {self.vocabulary - 1}; got {x[unknown][0]}"
            )
        return table.at[tokens].get(mode="fill", fill_value=jnp.nan, wrap_negative_indices=False)

    def forward(self, params: Params, xs: Array, call: Call) -> tuple[State, Array]:
        state, ys = super().forward(params, xs, call.replace(outputs="all"))
        if call.training and is_on(self.word_dropout):
            key = call.key_for("word_dropout")
            scales = dropout_scales(key, self.word_dropout, (self.vocabulary, 1))
            ys = (ys * scales[call.zero_masked(xs)]).astype(ys.dtype)
        return state, call.select_outputs(ys)

    @property
    def num_feature_axes(self) -> int:
        return 0


def _channels(feature_shape: Shape) -> int:
    """The width of the last axis of `feature_shape`."""
    return input_width(
        feature_shape[-1:] if isinstance(feature_shape, tuple | list) else feature_shape
    )
