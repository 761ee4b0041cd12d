"""The gated residual block, and the parts that xLSTM's blocks share with it."""

from lstm_jax.models.blocks.block import Block

__all__ = ["Block"]
