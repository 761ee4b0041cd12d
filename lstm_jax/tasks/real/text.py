"""Character-level language modelling."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Count, Free, State
from lstm_jax.data.location import find_data
from lstm_jax.data.text import alphabet_of, decode, encode, read_text
from lstm_jax.tasks.application import Answer, Net, Request
from lstm_jax.tasks.scores import cross_entropy
from lstm_jax.tasks.task import TASKS, Batch, HeldOut, Scores, Split, Task, batchwise

MAX_ALPHABET = 16_384
_WRITTEN = 400
_HELD_OUT_PARTS = 20
_HELD_OUT_ROWS = 32
# Each row of a held-out split starts without context, so rows must be long for that not to count.
_MIN_ROW_LENGTH = 2000
# Too many characters to come twice by chance, and how many such passages to look for.
_PASSAGE, _PASSAGES = 200, 100


@TASKS.register("text")
class Text(Task):
    """Predict the next character of a text file.

    The last 5% of the text is the test split, and the 5% before it the validation split. Each
    row of the batch reads through the rest from its own starting point, a window at a time.

    Attributes:
        path: The file, from the working directory or else under `$LSTM_JAX_DATA`.
        window: The characters per row and step, and so how far back the gradient reaches.
        encoding: The file's encoding.
        alphabet: The characters that the model knows. By default, those of the file.
    """

    path: Free[str]
    window: Free[Count] = 100
    encoding: Free[str] = "utf-8"
    alphabet: str | None = None

    objective = "nats_per_char"
    continues = True
    resets_within = False
    predicts_inputs = True
    suffix = ".txt"
    options = ("prompt", "length", "sample")
    rereads = False

    def validate(self) -> None:
        if self.alphabet is not None and len(set(self.alphabet)) < len(self.alphabet):
            raise ValueError("alphabet repeats a character")

    @property
    def vocabulary(self) -> int:
        if self.alphabet is None:
            raise ValueError("the alphabet is unknown until the text is loaded")
        return len(self.alphabet)

    @property
    def output_size(self) -> int:
        return self.vocabulary

    @property
    def legend(self) -> dict[str, Any]:
        return {"tokens": list(self.alphabet or "")}

    def continued_from(self, earlier: Self, new_head: bool = False) -> Self:
        return dataclasses.replace(self, alphabet=earlier.alphabet)

    def load(self) -> Self:
        path = find_data(self.path)
        text = read_text(path, self.encoding)
        held_out = len(text) // _HELD_OUT_PARTS
        training = len(text) - 2 * held_out
        if held_out == 0 or training <= self.window:
            raise ValueError(
                f"{path} is too short: its {len(text)} characters must hold a window of "
                f"{self.window} and two held-out parts of 5%"
            )
        alphabet = alphabet_of(text) if self.alphabet is None else self.alphabet
        if len(alphabet) > MAX_ALPHABET:
            raise ValueError(f"{path} has more than {MAX_ALPHABET:,} distinct characters")
        try:
            tokens = encode(text, alphabet)
        except ValueError as error:
            raise ValueError(f"{path} does not fit the alphabet: {error}") from error
        # A held-out split starts one character early: that one is an input, never a target.
        data = {
            "training": tokens[:training],
            "validation": tokens[training - 1 : -held_out],
            "test": tokens[-held_out - 1 :],
        }
        return dataclasses.replace(self, alphabet=alphabet, data=data)

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        tokens = jnp.asarray(self.data["training"])
        windows = (len(tokens) - 1) // self.window
        first = jnp.linspace(0, windows, batch_size, endpoint=False).astype(jnp.int32)
        current = (first + step % windows) % windows
        places = current[:, None] * self.window + jnp.arange(self.window)
        return Batch(tokens[places], tokens[places + 1], reset=places == 0)

    def held_out(self, split: Split) -> HeldOut:
        """Scores every character of the split exactly once."""
        tokens = jnp.asarray(self.data[split])
        targets = len(tokens) - 1
        rows = min(max(targets // _MIN_ROW_LENGTH, 1), _HELD_OUT_ROWS)
        row_length = math.ceil(targets / rows)

        def batch(index: Array) -> Batch:
            columns = index * self.window + jnp.arange(self.window)
            places = jnp.arange(rows)[:, None] * row_length + columns
            scored = (columns < row_length) & (places < targets)
            places = jnp.minimum(places, targets - 1)
            return Batch(tokens[places], tokens[places + 1], scored)

        return HeldOut(math.ceil(row_length / self.window), batch)

    @batchwise
    def score(self, predictions: Array, batch: Batch) -> Scores:
        return {"nats_per_char": cross_entropy(predictions, batch.targets, batch.scored)}

    def repeated_share(self, batch_size: int, steps: int) -> float:
        return max(self.share_in(lambda: self), self.seen_before)

    def share_in(self, earlier: Callable[[], Self]) -> float:
        """Of some passages all through the test, those that the other has verbatim to train on."""
        other = earlier()
        places = np.array([(other.alphabet or "").find(own) for own in self.alphabet or ""])
        training, test = other.data["training"], places[self.data["test"]]
        known, text = test >= 0, training.tobytes()
        test = test.astype(training.dtype)
        length = min(_PASSAGE, len(test))
        starts = np.unique(np.linspace(0, len(test) - length, _PASSAGES).astype(int))
        spans = (slice(at, at + length) for at in starts)
        return float(np.mean([known[own].all() and test[own].tobytes() in text for own in spans]))

    def baseline(self) -> dict[str, float]:
        """The characters' frequencies in the training text, with one added to every count."""
        counts = np.bincount(self.data["training"], minlength=self.vocabulary) + 1
        surprise = -np.log(counts / counts.sum())
        return {"nats_per_char": float(surprise[self.data["test"][1:]].mean())}

    def predict(self, net: Net, request: Request) -> Answer:
        """The prompt and more characters. At temperature 0, each is the likeliest one."""
        if request.file:
            raise ValueError("a run that was trained on text takes --prompt, and no file")
        alphabet = "".join(self.legend["tokens"])
        # With no prompt, start as the training text's lines do.
        start = request.prompt or ("\n" if "\n" in alphabet else alphabet[:1])
        try:
            prompt = encode(start, alphabet)
        except ValueError as error:
            raise ValueError(f"--prompt: {error}") from error

        def draw(carry: tuple[State, Array], key: PRNGKeyArray) -> Any:
            state, logits = carry
            # The Gumbel-max trick, with the noise scaled so that a temperature of 0 is exact.
            noise = request.temperature * jax.random.gumbel(key, logits.shape)
            token = jnp.argmax(logits + noise, axis=-1)
            carry = net(token[:, None], state, outputs="last")
            return carry, (token[0], jnp.isfinite(logits).all())

        def write(prompt: Array, seed: Array) -> Any:
            keys = jax.random.split(jax.random.key(seed), request.length or _WRITTEN)
            return jax.lax.scan(draw, net(prompt[None], outputs="last"), keys)[1]

        drawn, sound = jax.device_get(jax.jit(write)(prompt, np.uint32(request.seed)))
        if not sound.all():
            raise ValueError("the model gives predictions that are not finite")
        return Answer(f"{request.prompt}{decode(drawn, alphabet)}\n")
