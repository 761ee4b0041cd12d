"""The six experiments of Hochreiter and Schmidhuber (1997), section 5."""
