"""Training as pure functions of a state, so that `jax.vmap` turns one run into many."""

from lstm_jax.training.method import METHODS

METHODS.discover(__name__)
