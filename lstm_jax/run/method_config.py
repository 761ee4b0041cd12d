"""The `method` section of a config: how the weights learn."""

import abc
import dataclasses
from typing import Annotated, Any, ClassVar

from annotated_types import Ge

from lstm_jax.core.registry import Registry
from lstm_jax.core.settings import Settings
from lstm_jax.core.types import Count
from lstm_jax.tasks.control.environment import Environment
from lstm_jax.training.bptt import BPTT
from lstm_jax.training.evolution import Evolution, Population
from lstm_jax.training.method import Method
from lstm_jax.training.online import Decay, Online
from lstm_jax.training.optimizer import Positive
from lstm_jax.training.player import Player
from lstm_jax.training.policy_gradient import Fraction, PolicyGradient
from lstm_jax.training.strategies import Kind
from lstm_jax.training.supervised import Supervised


class MethodConfig(Settings, abc.ABC):
    """A method's own settings.

    Attributes:
        regularizes: Whether dropout and the like act in it.
        remedy: What to tell the user when it diverges.
    """

    regularizes: ClassVar[bool] = True
    remedy: ClassVar[str] = "Try a lower optimizer.learning_rate, or optimizer.clip_norm"

    @abc.abstractmethod
    def build(self, **shared: Any) -> Method:
        """The method, given what the other sections decide."""

    def shared_out(self, batch_size: int) -> tuple[str, int]:
        """The key of what devices divide among them, and its value."""
        return "train.batch_size", batch_size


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


@METHODS.register("reinforce")
class ReinforceConfig(MethodConfig):
    """See `PolicyGradient`."""

    window: Count = 128
    discount: Fraction = 0.98
    entropy: Annotated[float, Ge(0)] = 0.01
    deviation: Positive = 0.5

    regularizes = False
    remedy = f"{MethodConfig.remedy}, and check that every reward and observation is finite"

    def build(self, **shared: Any) -> Method:
        return PolicyGradient(**shared, **_fields(self))


@METHODS.register("ppo")
class PPOConfig(ReinforceConfig):
    """See `PolicyGradient`."""

    trace: Fraction = 0.95
    clip: Positive = 0.2
    epochs: Count = 4
    minibatches: Count = 2


@METHODS.register("evolution")
class EvolutionConfig(MethodConfig):
    """See `Evolution`."""

    strategy: Kind = "snes"
    population: Population = 32
    deviation: Positive = 0.1
    only: tuple[str, ...] = ()
    evolino: bool = False

    regularizes = False
    remedy = "Try a lower method.deviation, and check that the task's inputs and rewards are finite"

    def build(self, **shared: Any) -> Method:
        judge = Player if isinstance(shared["task"], Environment) else Supervised
        if shared["backend"] == "cudnn":
            raise ValueError("backend cudnn cannot run many candidates at once")
        return Evolution(judge(**shared), **_fields(self))

    def shared_out(self, batch_size: int) -> tuple[str, int]:
        return "method.population", self.population


def _fields(config: MethodConfig) -> dict[str, Any]:
    return {field.name: getattr(config, field.name) for field in dataclasses.fields(config)}
