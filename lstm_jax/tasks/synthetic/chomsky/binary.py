"""Context-sensitive arithmetic, on numbers far too long for a machine word."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.tasks.synthetic.chomsky.transduction import (
    Problem,
    Transduction,
    cut,
    ended,
    random_string,
    shifted,
)
from lstm_jax.tasks.task import TASKS

OPERATOR = 2


@TASKS.register("binary-addition")
class BinaryAddition(Transduction):
    """Add two binary numbers."""

    shortest = symbols = output_size = 3

    def problem(self, key: PRNGKeyArray, length: Array, width: int) -> Problem:
        return _calculation(jnp.add, key, length, width)


@TASKS.register("binary-multiplication")
class BinaryMultiplication(Transduction):
    """Multiply two binary numbers."""

    shortest = symbols = output_size = 3

    def problem(self, key: PRNGKeyArray, length: Array, width: int) -> Problem:
        return _calculation(_products, key, length, width)


@TASKS.register("square-root")
class SquareRoot(Transduction):
    """Write the floor of a binary number's square root in half as many bits, highest first."""

    output_size = 2

    def problem(self, key: PRNGKeyArray, length: Array, width: int) -> Problem:
        number, size = _above_zero(key, length, width), (length + 1) // 2

        def next_bit(count: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
            (root, rest), place = found, size - 1 - count
            # Setting this bit of the root adds 2^(place + 1) root + 4^place to its square.
            growth = shifted(root, place + 1, width, 0).at[2 * place].set(1)
            smaller, fits = _subtract(rest, growth)
            return root.at[place].set(fits), jnp.where(fits, smaller, rest)

        root, _ = jax.lax.fori_loop(0, size, next_bit, (jnp.zeros_like(number), number))
        places = jnp.arange(width)
        answer = cut(root[size - 1 - places[: (width + 1) // 2]], size)
        return Problem(number[length - 1 - places], length, answer)


def _calculation(
    columns: Callable[[Array, Array], Array], key: PRNGKeyArray, length: Array, width: int
) -> Problem:
    """Two numbers above zero, lowest bit first, and their result with an end mark.

    `columns` gives the sum in each column of the written calculation, before carrying.
    """
    size_key, first_key, second_key = jax.random.split(key, 3)
    length = jnp.maximum(length, 3)
    size = jax.random.randint(size_key, (), 1, length - 1)
    first = _above_zero(first_key, size, width)
    second = _above_zero(second_key, length - 1 - size, width)
    string = first.at[size].set(OPERATOR) + shifted(second, size + 1, width, 0)

    def carry(carried: Array, column: Array) -> tuple[Array, Array]:
        return jnp.divmod(carried + column, 2)

    _, bits = jax.lax.scan(carry, jnp.zeros_like(size), columns(first, second))
    return Problem(string, length, ended(bits, width - bits[::-1].argmax()))


def _products(first: Array, second: Array) -> Array:
    def add_row(place: Array, columns: Array) -> Array:
        return columns + first[place] * jnp.roll(second, place)

    return jax.lax.fori_loop(0, len(first), add_row, jnp.zeros_like(first))


def _above_zero(key: PRNGKeyArray, length: Array, width: int) -> Array:
    """The bits, lowest first, of a number that is uniform from 1 to 2^length - 1."""

    def redraw(drawn: tuple[PRNGKeyArray, Array]) -> tuple[PRNGKeyArray, Array]:
        key, bit_key = jax.random.split(drawn[0])
        return key, random_string(bit_key, 2, length, width)

    zero = jnp.zeros(width, int)
    return jax.lax.while_loop(lambda drawn: ~drawn[1].any(), redraw, (key, zero))[1]


def _subtract(first: Array, second: Array) -> tuple[Array, Array]:
    """The difference, lowest bit first, and 1 unless it is negative."""
    # A column borrows if the nearest one at or below it that differs has the smaller bit on top.
    nearest = jax.lax.cummax(jnp.where(first != second, jnp.arange(len(first)), 0))
    borrows = (first < second)[nearest].astype(int)
    return first ^ second ^ shifted(borrows, 1, len(first), 0), 1 - borrows[-1]
