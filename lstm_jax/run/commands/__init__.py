"""One file for each thing that `lstm-jax` does."""
