"""Connectionist temporal classification (Graves, Fernández, Gomez and Schmidhuber 2006).

Logits are `(batch, time, classes)`, and class 0 is the blank. A path, with a class for each frame,
spells the labels that remain after merging its repeats and then dropping its blanks.
"""

from lstm_jax.ctc.decoding import beam_search, greedy
from lstm_jax.ctc.likelihood import align, loss

__all__ = ["align", "beam_search", "greedy", "loss"]
