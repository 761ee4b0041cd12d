"""From one sequence to another, of any length."""

from lstm_jax.models.seq2seq.encoder_decoder import EncoderDecoder

__all__ = ["EncoderDecoder"]
