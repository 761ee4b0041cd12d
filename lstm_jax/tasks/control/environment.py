"""The protocol of a task that is played."""

import abc
import dataclasses
from typing import Any, Self

import jax
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Count, Free, State
from lstm_jax.tasks.control import episodes
from lstm_jax.tasks.control.checks import check_environment
from lstm_jax.tasks.task import Batch, Goal, Scores, Task

MAX_TIME_LIMIT = 1_000_000


class Environment(Task):
    """A task that is played: one episode as pure functions, with no batch axis.

    Subclass it with annotated fields, and write `actions`, `reset`, `observe` and `step`.

    Attributes:
        time_limit: The steps after which an episode is cut off, which is no true end.
    """

    time_limit: Free[Count] = dataclasses.field(default=1000, kw_only=True)

    predicts_inputs = True

    @property
    @abc.abstractmethod
    def actions(self) -> int:
        """How many there are to choose from or, if they are `continuous`, the width of one."""

    @abc.abstractmethod
    def reset(self, key: PRNGKeyArray) -> State:
        """The first state, which is a pytree of arrays."""

    @abc.abstractmethod
    def observe(self, state: State) -> Array:
        """What the policy sees."""

    @abc.abstractmethod
    def step(self, key: PRNGKeyArray, state: State, action: Array) -> tuple[State, Any, Any]:
        """The next state, the reward, and whether the episode has ended."""

    @property
    def continuous(self) -> bool:
        """Whether an action is a vector within ±1, and not an integer."""
        return False

    def succeeded(self, state: State, ended: Array) -> Array | None:
        """Whether an episode that is over counts for the `success_rate`, if there is one."""
        return None

    def describe(self, state: State) -> dict[str, Array]:
        """Named scalars to draw. By default, the start of the observation."""
        return {f"observation {i}": a for i, a in enumerate(self.observe(state).ravel()[:4])}

    @property
    def goal(self) -> Goal:
        return Goal("return", maximize=True)

    @property
    def output_size(self) -> int:
        return self.actions

    def load(self) -> Self:
        if self.time_limit > MAX_TIME_LIMIT:
            raise ValueError(f"time_limit must be at most {MAX_TIME_LIMIT:,}")
        check_environment(self)
        return self

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        """First observations, which tell the shape of an input."""
        states = jax.vmap(self.reset)(jax.random.split(key, batch_size))
        return Batch(jax.vmap(self.observe)(states)[:, None], None)

    def score(self, predictions: Array, batch: Batch) -> Scores:
        raise ValueError(
            f"{type(self).__name__} has no targets; set method.type to ppo, reinforce or evolution"
        )

    def repeated_share(self, batch_size: int, steps: int) -> float:
        """None: an episode is played anew, however it starts."""
        return 0

    def baseline(self) -> dict[str, float]:
        """Acting uniformly at random."""

        def act(memory: None, observations: Array, key: PRNGKeyArray) -> tuple[None, Array]:
            if self.continuous:
                return None, 2 * jax.random.uniform(key, (len(observations), self.actions)) - 1
            return None, jax.random.randint(key, observations.shape[:1], 0, self.actions)

        policy = episodes.Policy(lambda count: None, act)
        scores = jax.jit(lambda: episodes.held_out_scores(self, policy, "test"))()
        return {name: float(score) for name, score in scores.items()}
