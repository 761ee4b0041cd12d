"""Tasks that a finite automaton solves."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.tasks.synthetic.chomsky.transduction import Problem, Transduction, random_string
from lstm_jax.tasks.task import TASKS

MODULUS = 5
PLUS, MINUS, TIMES = range(MODULUS, MODULUS + 3)


@TASKS.register("even-pairs")
class EvenPairs(Transduction):
    """Say whether a string of bits has an odd number of the pairs 01 and 10."""

    outputs = "last"
    output_size = 2

    def problem(self, key: PRNGKeyArray, length: Array, width: int) -> Problem:
        bits = random_string(key, 2, length, width)
        return Problem(bits, length, (bits[0] ^ bits[length - 1])[None])


@TASKS.register("parity")
class Parity(Transduction):
    """Say whether a string of bits has an odd number of ones."""

    outputs = "last"
    output_size = 2

    def problem(self, key: PRNGKeyArray, length: Array, width: int) -> Problem:
        bits = random_string(key, 2, length, width)
        return Problem(bits, length, bits.sum(keepdims=True) % 2)


@TASKS.register("cycle-navigation")
class CycleNavigation(Transduction):
    """Say where moves of -1, 0 and +1 end on a cycle of five places."""

    outputs = "last"
    symbols = 3
    output_size = MODULUS
    chance = 1 / MODULUS

    def problem(self, key: PRNGKeyArray, length: Array, width: int) -> Problem:
        moves = random_string(key, 3, length, width)
        return Problem(moves, length, (moves.sum(keepdims=True) - length) % MODULUS)


@TASKS.register("modular-arithmetic")
class ModularArithmetic(Transduction):
    """Evaluate an expression such as 1 + 2 * 3 - 4, modulo 5. An even length is cut by one."""

    outputs = "last"
    symbols = MODULUS + 3
    output_size = MODULUS
    chance = 1 / MODULUS

    def problem(self, key: PRNGKeyArray, length: Array, width: int) -> Problem:
        digit_key, operator_key = jax.random.split(key)
        count, most = (length + 1) // 2, (width + 1) // 2
        # Each digit has an operator before it. The first one's, and the padding's, is a plus.
        digits = random_string(digit_key, MODULUS, count, most)
        operators = PLUS + random_string(operator_key, 3, count, most).at[0].set(0)

        def read(sums: tuple[Array, Array], pair: Array) -> tuple[tuple[Array, Array], None]:
            (total, term), (operator, digit) = sums, pair
            total = jnp.where(operator == TIMES, total, total + term)
            term = digit * jnp.select([operator == TIMES, operator == MINUS], [term, -1], 1)
            return (total % MODULUS, term % MODULUS), None

        pairs = jnp.stack([operators, digits], axis=1)
        (total, term), _ = jax.lax.scan(read, (jnp.zeros_like(count),) * 2, pairs)
        return Problem(pairs.ravel()[1:], 2 * count - 1, (total + term)[None] % MODULUS)
