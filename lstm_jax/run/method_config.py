"""The `method` section of a config: how the weights learn."""

import abc
from typing import Any

from lstm_jax.core.registry import Registry
from lstm_jax.core.settings import Settings
from lstm_jax.training.bptt import BPTT
from lstm_jax.training.method import Method
from lstm_jax.training.online import Decay, Online


class MethodConfig(Settings, abc.ABC):
    """A method's own settings."""

    @abc.abstractmethod
    def build(self, **shared: Any) -> Method:
        """The method, given what the other sections decide."""


METHODS: Registry[MethodConfig] = Registry("method", MethodConfig)


@METHODS.register("bptt")
class BPTTConfig(MethodConfig):
    """See `BPTT`."""

    def build(self, **shared: Any) -> Method:
        return BPTT(**shared)


@METHODS.register("online")
class OnlineConfig(MethodConfig):
    """See `Online`."""

    rate_decay: Decay = 1.0

    def build(self, **shared: Any) -> Method:
        return Online(**shared, rate_decay=self.rate_decay)
