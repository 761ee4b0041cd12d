"""Any Flax module as a model. Flax itself is imported only once there is one."""

from lstm_jax.models.flax.model import Flax, for_inputs

__all__ = ["Flax", "for_inputs"]
