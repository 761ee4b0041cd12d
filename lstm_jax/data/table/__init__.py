"""Tables as people save them: first cells of text, then columns of numbers, times or labels."""

from lstm_jax.data.table.labels import labels
from lstm_jax.data.table.numbers import is_numeric, numbers
from lstm_jax.data.table.reader import read_table
from lstm_jax.data.table.table import Reading, Table
from lstm_jax.data.table.times import read_timed_table

__all__ = ["Reading", "Table", "is_numeric", "labels", "numbers", "read_table", "read_timed_table"]
