"""The optimiser of a config, built from optax so that every float may be a tracer."""

from typing import Annotated, Any, Literal

import jax.numpy as jnp
import optax  # type: ignore[import-untyped]
from annotated_types import Ge, Gt, Le

from lstm_jax.core.settings import Settings
from lstm_jax.core.types import Rate
from lstm_jax.training.gradients import clip_by_global_norm

MAX_STEPS = 2**31 - 1
Steps = Annotated[int, Gt(0), Le(MAX_STEPS)]
Positive = Annotated[float, Gt(0)]


class Optimizer(Settings):
    """Clipping, an update rule, weight decay and a schedule, applied in that order.

    Attributes:
        type: The update rule. Weight decay is always decoupled, so "adam" and "adamw" are one.
        learning_rate: The peak of the schedule.
        momentum: Adam's β1, by default 0.9; for the other rules, by default none.
        weight_decay: Each step shrinks the weights by this much times the learning rate.
        clip_value: The limit on each entry of the gradient.
        clip_norm: The limit on its global norm.
        schedule: How the rate falls after the warm-up.
        warmup_steps: The length of a linear rise to the peak.
        decay_steps: The step at which the fall ends. By default, the run's last.
        final_fraction: The rate from then on, as a fraction of the peak.
    """

    type: Literal["adam", "adamw", "adagrad", "rmsprop", "sgd", "nesterov"] = "adam"
    learning_rate: Annotated[float, Ge(0)] = 1e-3
    momentum: Rate | None = None
    weight_decay: Annotated[float, Ge(0)] = 0.0
    clip_value: Positive | None = None
    clip_norm: Positive | None = None
    schedule: Literal["constant", "cosine", "linear", "exponential"] = "constant"
    warmup_steps: Annotated[int, Ge(0), Le(MAX_STEPS)] = 0
    decay_steps: Steps | None = None
    final_fraction: Annotated[float, Gt(0), Le(1)] = 0.01

    def validate(self) -> None:
        if self.type == "nesterov" and self.momentum is None:
            raise ValueError("type 'nesterov' needs a momentum")

    def build(self, steps: int) -> optax.GradientTransformation:
        """The transformation for a run of `steps`, which counts its updates for the schedule."""

        def init(params: Any) -> Any:
            count = optax.ScaleByScheduleState(jnp.int32(0))
            return self.at(self.learning_rate).init(params), count

        def update(gradients: Any, state: Any, params: Any = None, **extra: Any) -> Any:
            moments, (count,) = state
            rule = self.at(self.rate(steps)(count))
            changes, moments = rule.update(gradients, moments, params, **extra)
            return changes, (moments, optax.ScaleByScheduleState(optax.safe_increment(count)))

        return optax.GradientTransformationExtraArgs(init, update)

    def at(self, rate: Any) -> optax.GradientTransformation:
        """The transformation at one learning rate. Its state suits any other."""
        clips = [] if self.clip_value is None else [optax.clip(self.clip_value)]
        if self.clip_norm is not None:
            clips.append(clip_by_global_norm(self.clip_norm))
        direction = optax.chain(*clips, *self._rule(), optax.add_decayed_weights(self.weight_decay))

        def update(gradients: Any, state: Any, params: Any = None, **extra: Any) -> Any:
            changes, state = direction.update(gradients, state, params, **extra)
            return optax.tree.scale(-rate, changes), state

        return optax.GradientTransformationExtraArgs(direction.init, update)

    def rate(self, steps: int) -> optax.Schedule:
        """The learning rate at each step of a run of `steps`."""
        shape = self._unit_schedule(steps)
        return lambda step: self.learning_rate * shape(step)

    def _rule(self) -> list[optax.GradientTransformation]:
        if self.type in ("adam", "adamw"):
            return [optax.scale_by_adam(b1=0.9 if self.momentum is None else self.momentum)]
        scalings = {"adagrad": [optax.scale_by_rss()], "rmsprop": [optax.scale_by_rms()]}
        rule = scalings.get(self.type, [])
        if self.momentum is not None:
            rule.append(optax.trace(self.momentum, nesterov=self.type == "nesterov"))
        return rule

    def _unit_schedule(self, steps: int) -> optax.Schedule:
        # optax's schedules branch on their rates, so they only supply the shape, from 1 to 0.
        warmup, floor = self.warmup_steps, self.final_fraction
        span = max((self.decay_steps or steps) - warmup, 1)
        cosine, linear = optax.cosine_decay_schedule(1.0, span), optax.linear_schedule(1, 0, span)
        falls: dict[str, optax.Schedule] = {
            "constant": lambda step: 1.0,
            "cosine": lambda step: floor + (1 - floor) * cosine(step),
            "linear": lambda step: floor + (1 - floor) * linear(step),
            "exponential": lambda step: floor ** (1 - linear(step)),
        }
        if warmup == 0:
            return falls[self.schedule]
        rise = optax.linear_schedule(1 / (warmup + 1), 1.0, warmup)
        return optax.join_schedules([rise, falls[self.schedule]], [warmup])
