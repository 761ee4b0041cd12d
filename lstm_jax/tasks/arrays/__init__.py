"""A task on the arrays, or the batches, that a program already has."""

from lstm_jax.tasks.arrays.task import Arrays

__all__ = ["Arrays"]
