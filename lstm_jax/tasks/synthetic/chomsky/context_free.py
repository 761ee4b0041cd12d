"""Tasks that need a stack."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.tasks.synthetic.chomsky.regular import MINUS, MODULUS, PLUS
from lstm_jax.tasks.synthetic.chomsky.transduction import (
    Problem,
    Transduction,
    cut,
    ended,
    random_string,
    shifted,
)
from lstm_jax.tasks.task import TASKS

POP, PUSH_0, PUSH_1 = 2, 3, 4
OPEN, CLOSE, UNKNOWN, EQUALS = range(MODULUS + 3, MODULUS + 7)


@TASKS.register("stack-manipulation")
class StackManipulation(Transduction):
    """Apply pops and pushes to a stack of bits, and write it out from the top, with an end mark."""

    symbols = 5
    output_size = 3

    def problem(self, key: PRNGKeyArray, length: Array, width: int) -> Problem:
        size_key, bit_key, action_key = jax.random.split(key, 3)
        given = jnp.arange(width) < jax.random.randint(size_key, (), 1, jnp.maximum(length, 2))
        bits = random_string(bit_key, 2, length, width)
        string = jnp.where(given, bits, POP + random_string(action_key, 3, length, width))

        pushes = cut(string != POP, length, False)
        level = jnp.cumsum(cut(jnp.where(pushes, 1, -1), length, 0))
        # A pushed bit stays unless the level later falls below its own.
        stays = pushes & (jax.lax.cummin(level, reverse=True) == level)
        top_first = jnp.argsort(~stays[::-1], stable=True)
        return Problem(string, length, ended((string % PUSH_0)[::-1][top_first], stays.sum()))


@TASKS.register("reverse-string")
class ReverseString(Transduction):
    """Write a string of bits backwards."""

    output_size = 2

    def problem(self, key: PRNGKeyArray, length: Array, width: int) -> Problem:
        bits = random_string(key, 2, length, width)
        return Problem(bits, length, shifted(bits[::-1], length - width, width))


@TASKS.register("bracketed-arithmetic")
class BracketedArithmetic(Transduction):
    """Evaluate an expression such as (-2*(1+(3))), modulo 5."""

    outputs = "last"
    symbols = CLOSE + 1
    output_size = MODULUS
    chance = 1 / MODULUS

    def problem(self, key: PRNGKeyArray, length: Array, width: int) -> Problem:
        string, value = _expression(key, length, width, operators=3)
        return Problem(string, length, value[None])


@TASKS.register("solve-equation")
class SolveEquation(Transduction):
    """Find the digit x in an equation such as (1-(x+3))=4, modulo 5. The shortest is x=4."""

    outputs = "last"
    shortest = 3
    symbols = EQUALS + 1
    output_size = MODULUS
    chance = 1 / MODULUS

    def problem(self, key: PRNGKeyArray, length: Array, width: int) -> Problem:
        expression_key, place_key = jax.random.split(key)
        left = jnp.maximum(length - 2, 1)
        string, value = _expression(expression_key, left, width, operators=2)
        place = jax.random.categorical(place_key, jnp.log(cut(string < MODULUS, left, False) * 1.0))
        equation = string.at[place].set(UNKNOWN).at[left].set(EQUALS).at[left + 1].set(value)
        return Problem(equation, left + 2, string[place][None])


def _expression(
    key: PRNGKeyArray, length: Array, width: int, operators: int
) -> tuple[Array, Array]:
    """The symbols and value of `d`, `-d`, `(d)` or `(-d)`, or if longer of `(left op right)`."""
    split_key, digit_key, operator_key = jax.random.split(key, 3)
    shares = jax.random.uniform(split_key, (width,))
    digits = jax.random.randint(digit_key, (width,), 0, MODULUS)
    chosen = PLUS + jax.random.randint(operator_key, (width,), 0, operators)

    def left_size(size: Array, share: Array) -> Array:
        return 1 + (share * (size - 4)).astype(int)

    def divide(start: Array, sizes: Array) -> Array:
        size = sizes[start]
        left = left_size(size, shares[start])
        parts = jnp.where(size > 4, start + jnp.array([1, left + 2]), width)
        return sizes.at[parts].set(jnp.array([left, size - left - 3]), mode="drop")

    # At each place, the size of the expression that starts there, or 0.
    sizes = jax.lax.fori_loop(0, length, divide, jnp.zeros(width, int).at[0].set(length))
    starts, negated, bracketed = jnp.arange(width), (sizes == 2) | (sizes == 4), sizes > 2
    middles = starts + 1 + left_size(sizes, shares)
    string = jnp.zeros(width, int)
    for applies, places, symbols in [
        (bracketed, starts, OPEN),
        (bracketed, starts + sizes - 1, CLOSE),
        (negated, starts + bracketed, MINUS),
        ((sizes > 0) & (sizes <= 4), starts + bracketed + negated, digits),
        (sizes > 4, middles, chosen),
    ]:
        string = string.at[jnp.where(applies, places, width)].set(symbols, mode="drop")

    def evaluate(count: Array, values: Array) -> Array:
        start = length - 1 - count
        left, right = values[start + 1], values[middles[start] + 1]
        results = jnp.array([left + right, left - right, left * right])
        value = jnp.where(sizes[start] > 4, results[chosen[start] - PLUS], values[start])
        return values.at[start].set(value % MODULUS)

    return string, jax.lax.fori_loop(0, length, evaluate, jnp.where(negated, -digits, digits))[0]
