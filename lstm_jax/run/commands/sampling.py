"""Writing text with a trained character model."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lstm_jax.core.types import Params, State
from lstm_jax.data.text import decode, encode
from lstm_jax.models import Stack
from lstm_jax.run.errors import RunError, blame
from lstm_jax.tasks.application import Request

_LENGTH = 400


def continue_text(
    model: Stack, params: Params, alphabet: str, prompt: str, request: Request
) -> str:
    """`prompt` and more characters. At temperature 0, each is the likeliest one."""
    # With no prompt, start as the training text's lines do.
    start = prompt or ("\n" if "\n" in alphabet else alphabet[0])
    with blame("--prompt"):
        tokens = encode(start, alphabet)
    sample = jax.jit(functools.partial(_sample, model, request.length or _LENGTH))
    drawn, sound = sample(params, tokens, np.float32(request.temperature), np.uint32(request.seed))
    if not sound:
        raise RunError("the model gives predictions that are not finite")
    return prompt + decode(np.asarray(drawn), alphabet)


def _sample(
    model: Stack, length: int, params: Params, prompt: Array, temperature: Array, seed: Array
) -> tuple[Array, Array]:
    def draw(carry: tuple[State, Array], key: Array) -> tuple[tuple[State, Array], tuple]:
        state, logits = carry
        # The Gumbel-max trick, with the noise scaled so that a temperature of 0 is exact.
        token = jnp.argmax(logits + temperature * jax.random.gumbel(key, logits.shape), axis=-1)
        carry = model.apply(params, token[:, None], state, outputs="last")
        return carry, (token[0], jnp.isfinite(logits).all())

    keys = jax.random.split(jax.random.key(seed), length)
    _, (tokens, sound) = jax.lax.scan(draw, model.apply(params, prompt[None], outputs="last"), keys)
    return tokens, sound.all()
