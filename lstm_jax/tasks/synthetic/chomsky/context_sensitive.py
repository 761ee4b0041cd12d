"""Tasks on strings that need a tape."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.tasks.synthetic.chomsky.transduction import Problem, Transduction, cut, random_string
from lstm_jax.tasks.task import TASKS

HIDDEN, FILLER = 2, 3


@TASKS.register("duplicate-string")
class DuplicateString(Transduction):
    """Write a string of bits twice."""

    output_size = 2

    def problem(self, key: PRNGKeyArray, length: Array, width: int) -> Problem:
        bits = random_string(key, 2, length, width)
        return Problem(bits, length, cut(bits[jnp.arange(2 * width) % length], 2 * length))


@TASKS.register("missing-duplicate")
class MissingDuplicate(Transduction):
    """Name the hidden bit of a string written twice. An odd length ends with a filler."""

    outputs = "last"
    shortest = 2
    symbols = 4
    output_size = 2

    def problem(self, key: PRNGKeyArray, length: Array, width: int) -> Problem:
        bit_key, place_key = jax.random.split(key)
        length = jnp.maximum(length, 2)
        half = length // 2
        twice = random_string(bit_key, 2, half, width)[jnp.arange(width) % half]
        place = jax.random.randint(place_key, (), 0, 2 * half)
        string = cut(twice.at[place].set(HIDDEN), 2 * half, FILLER)
        return Problem(string, length, twice[place][None])


@TASKS.register("odds-first")
class OddsFirst(Transduction):
    """Write the first, third and later odd bits of a string, and then the even ones."""

    output_size = 2

    def problem(self, key: PRNGKeyArray, length: Array, width: int) -> Problem:
        bits = random_string(key, 2, length, width)
        places, odds = jnp.arange(width), (length + 1) // 2
        sources = jnp.where(places < odds, 2 * places, 2 * (places - odds) + 1)
        return Problem(bits, length, cut(bits[sources], length))


@TASKS.register("bucket-sort")
class BucketSort(Transduction):
    """Sort a string of five kinds of symbol."""

    symbols = 5
    output_size = 5
    chance = 0.2

    def problem(self, key: PRNGKeyArray, length: Array, width: int) -> Problem:
        string = random_string(key, self.symbols, length, width)
        return Problem(string, length, cut(jnp.sort(cut(string, length, self.symbols)), length))
