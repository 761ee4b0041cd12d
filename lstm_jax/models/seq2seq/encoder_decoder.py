"""One model reads a sequence, and another writes one."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from lstm_jax.core.cell import Cell
from lstm_jax.core.sequences import check_count, check_options, read_sequences
from lstm_jax.core.settings import Settings
from lstm_jax.core.types import Backend, Count, Free, Hypotheses, Params, Rate, Shape, State
from lstm_jax.models.buffers import Ledger
from lstm_jax.models.call import Call
from lstm_jax.models.dropout import dropout
from lstm_jax.models.feed_forward import Dense, Embedding
from lstm_jax.models.model import Model
from lstm_jax.models.recurrent import as_model
from lstm_jax.models.seq2seq import attention, decoding
from lstm_jax.models.seq2seq.attention import Attention


class _Memory(NamedTuple):
    """What the decoder knows of the source. Without attention, it is only the summary."""

    summary: Array
    outputs: Any = None
    keys: Any = None
    valid: Any = None


class EncoderDecoder(Settings):
    """One model reads a sequence, and another writes one token by token.

    Each target token y is predicted from those before it and from the encoder's outputs e:

        s = decoder([embedding(previous y), summary])
        context = Σ α e,  with α = attention(s, e)
        u = upper([s, context]), or s if there is none
        logits = head(tanh(combine([u, context])))

    The summary is the encoder's last output (Cho et al. 2014), or with attention their mean. No
    context enters `decoder`, as in Wu et al. (2016), so it runs over a whole target in one call.
    Token 0 ends a target, and stands before its first token.

    Attributes:
        encoder: Reads the source. For tokens, a `Stack` with an embedding.
        decoder: Reads the target so far. It must be causal.
        vocabulary: The number of target tokens, with the end.
        embedding: The width into which target tokens are embedded.
        attention: How s is matched with e: "additive" (Bahdanau, Cho and Bengio 2015),
            "multiplicative" (Luong, Pham and Manning 2015), or None for no context.
        upper: Any further layers of the decoder, which read the context too.
        reverse_source: Reads the source from its end (Sutskever, Vinyals and Le 2014).
        dropout: The rate on the embedding, on e, and before `upper` and the head.
    """

    encoder: Cell | Model
    decoder: Cell | Model
    vocabulary: Free[Count]
    embedding: Free[Count] = 64
    attention: Attention | None = "multiplicative"
    upper: Cell | Model | None = None
    reverse_source: bool = False
    dropout: Free[Rate] = 0.0

    decodes: ClassVar[bool] = True
    causal: ClassVar[bool] = True
    carries_state: ClassVar[bool] = False

    def validate(self) -> None:
        as_model(self.encoder)
        for part in map(as_model, filter(None, (self.decoder, self.upper))):
            if not part.causal:
                raise ValueError("a decoder cannot be bidirectional: it would read its answers")
            if not part.carries_state:
                raise ValueError(f"{part} cannot decode: it carries no state from token to token")
            if part.needs_raw_inputs or part.num_feature_axes != 1:
                raise ValueError(f"{part} cannot decode: it must take any vectors as its inputs")

    def init(self, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        """Draws the parameters for source steps of `feature_shape`, which is `()` for tokens."""
        keys, encoder = iter(jax.random.split(key, 7)), as_model(self.encoder)
        params = {"encoder": encoder.init(next(keys), feature_shape)}

        def add(name: str, part: Cell | Model, width: int) -> int:
            params[name] = part.init(next(keys), (width,))
            return as_model(part).output_shape((width,))[0]

        if len(encoded := encoder.output_shape(feature_shape)) != 1:
            raise ValueError(f"the encoder must output vectors; got the shape {encoded}")
        params["embedding"] = Embedding(self.vocabulary, self.embedding).init(next(keys), ())
        width = add("decoder", self.decoder, self.embedding + encoded[0])
        context = encoded[0] if self.attention else 0
        if self.attention:
            params["attention"] = attention.init(self.attention, next(keys), context, width)
        if self.upper:
            width = add("upper", self.upper, width + context)
        add("head", Dense(self.vocabulary), add("combine", Dense(width), width + context))
        return params

    def apply(
        self,
        params: Params,
        sources: Any,
        targets: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        chunk: int | None = None,
        backend: Backend = "auto",
        training: bool = False,
        key: PRNGKeyArray | None = None,
        ledger: Ledger | None = None,
    ) -> tuple[Array, Array | None]:
        """Teacher forcing: the logits of each of the `targets`, and any attention weights.

        They are `(batch, target, vocabulary)` and `(batch, target, source)`. `lengths` are those
        of the sources. Targets are `(batch, target)`, and padded with the 0 that ends them.
        """
        sources, call = self._read(sources, lengths, chunk, backend)
        targets = jnp.asarray(targets)
        if targets.shape[:-1] != call.batch_shape:
            expected = f"({call.batch_shape[0]}, time)"
            raise ValueError(f"expected targets of shape {expected}; got {targets.shape}")
        encoding, decoding_ = call.replace(training=training, key=key, ledger=ledger).split(2)
        memory = self._encode(params, sources, encoding)
        previous = jnp.roll(targets, 1, 1).at[:, 0].set(decoding.END)
        return self._decode(params, memory, previous, decoding_)[1:]

    def sections(self) -> dict[str, Any]:
        """See `Model.sections`."""
        names = "encoder", "decoder", "attention", "upper", "reverse_source"
        return {name: getattr(self, name) for name in names}

    def reader(self, params: Params, xs: Any) -> tuple[Model, Params, Any]:
        """See `Model.reader`."""
        return as_model(self.encoder), params["encoder"], xs[::-1] if self.reverse_source else xs

    def beam_search(
        self,
        params: Params,
        sources: Any,
        lengths: ArrayLike | None = None,
        *,
        max_length: int,
        width: int = 4,
        length_penalty: float = 1.0,
        backend: Backend = "auto",
    ) -> Hypotheses:
        """The `width` best targets of each source. A width of 1 is greedy decoding.

        A score is the log-probability over (length + 1)^`length_penalty`. A target that reaches
        `max_length` is cut there, and its score counts no end.
        """
        check_count("width", width)
        step, batch_size = self._stepper(params, sources, lengths, max_length, backend)
        return decoding.beam_search(step, (batch_size, width), max_length, length_penalty)

    def sample(
        self,
        params: Params,
        sources: Any,
        lengths: ArrayLike | None = None,
        *,
        max_length: int,
        key: PRNGKeyArray,
        temperature: float = 1.0,
        backend: Backend = "auto",
    ) -> Hypotheses:
        """One random target for each source, with its log-probability."""
        step, batch_size = self._stepper(params, sources, lengths, max_length, backend)
        return decoding.sample(step, batch_size, max_length, key, temperature)

    def _read(
        self, sources: Any, lengths: ArrayLike | None, chunk: int | None, backend: Backend
    ) -> tuple[Any, Call]:
        check_options(chunk, "all", backend)
        axes = as_model(self.encoder).feature_axes_of(sources)
        sources, mask, _, batch_shape = read_sequences(sources, axes, lengths, None, None, False)
        if len(batch_shape) != 1:
            raise ValueError(f"expected sources with one batch axis; got {batch_shape}")
        return sources, Call(batch_shape, mask=mask, chunk=chunk, backend=backend)

    def _encode(self, params: Params, sources: Any, call: Call) -> _Memory:
        reading, dropping = call.split(2)
        reading = reading.replace(
            reverse=self.reverse_source, outputs="all" if self.attention else "last"
        )
        _, e = as_model(self.encoder).forward(params["encoder"], sources, reading)
        e = dropout(e, self.dropout, dropping)
        if not self.attention:
            return _Memory(e)
        valid = jnp.ones(e.shape[:2], bool) if call.mask is None else call.mask
        mean = e.sum(1) / jnp.maximum(valid.sum(1, keepdims=True), 1)
        return _Memory(mean, e, attention.keys_of(params["attention"], e), valid)

    def _decode(
        self, params: Params, memory: _Memory, previous: Array, call: Call
    ) -> tuple[State, Array, Array | None]:
        """`previous` is `(batch, time)`, or `(batch, beam, time)` with one memory for the beam."""
        call = call.replace(batch_shape=previous.shape[:-1], mask=None)
        key, *dropout_keys = call.keys(4)
        lower, upper = call.replace(key=key).split(2)

        def dropped(xs: Array) -> Array:
            return dropout(xs, self.dropout, call.replace(key=dropout_keys.pop()))

        y = Embedding(self.vocabulary, self.embedding).transform(params["embedding"], previous)
        summary = jnp.expand_dims(memory.summary, range(1, previous.ndim))
        summary = jnp.broadcast_to(summary, (*previous.shape, summary.shape[-1]))
        xs = jnp.concatenate([dropped(y), summary], -1)
        state, s = as_model(self.decoder).forward(params["decoder"], xs, lower)

        weights, context, upper_state = None, s[..., :0], None
        if self.attention:
            queries = s.reshape(len(s), -1, s.shape[-1])
            weights = attention.weights(
                self.attention, params["attention"], queries, memory.keys, memory.valid
            )
            context = (weights @ memory.outputs).reshape(*previous.shape, -1)
        if self.upper:
            xs = jnp.concatenate([dropped(s), context], -1)
            upper_state, s = as_model(self.upper).forward(params["upper"], xs, upper)
        both = jnp.concatenate([s, context], -1)
        combined = jnp.tanh(Dense(s.shape[-1]).transform(params["combine"], both))
        logits = Dense(self.vocabulary).transform(params["head"], dropped(combined))
        return (state, upper_state), logits, weights

    def _stepper(
        self, params: Params, sources: Any, lengths: Any, max_length: int, backend: Backend
    ) -> tuple[decoding.NextLogits, int]:
        check_count("max_length", max_length)
        sources, call = self._read(sources, lengths, None, backend)
        memory = self._encode(params, sources, call)

        def step(state: State | None, tokens: Array) -> tuple[State, Array]:
            one = call.replace(state=state, backend="scan")
            state, logits, _ = self._decode(params, memory, tokens[..., None], one)
            return state, logits[..., 0, :]

        return step, call.batch_shape[0]
