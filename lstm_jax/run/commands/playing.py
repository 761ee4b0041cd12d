"""Episodes of a trained policy, for `predict`, `inspect` and a run's plot."""

from typing import Any

import jax
import numpy as np
import pandas as pd

from lstm_jax.tasks.application import Answer, Net, finite
from lstm_jax.tasks.control import episodes
from lstm_jax.tasks.control.environment import Environment
from lstm_jax.tasks.control.policy import likeliest
from lstm_jax.tasks.exhibits import Chart, Panel


def played(world: Environment, net: Net, seed: int = 0, count: int = 1) -> Answer:
    """A table of how `count` episodes ended, and a picture of the first."""
    outcomes, (states, actions, rewards) = _recorded(world, net, seed, count)
    finite(outcomes["return"])
    actions = np.clip(actions, -1, 1).T if world.continuous else actions[None]
    lines = {name: [values] for name, values in jax.vmap(world.describe)(states).items()}
    lines |= {"action": actions[:4], "reward so far": [rewards.cumsum()]}
    steps = np.arange(len(rewards))
    panels = [
        Panel(title, steps, {f"_{i}": np.asarray(line, float) for i, line in enumerate(own)})
        for title, own in lines.items()
    ]
    return Answer(pd.DataFrame({"episode": np.arange(count) + 1, **outcomes}), Chart(panels))


def observations(world: Environment, net: Net) -> jax.Array:
    """Those of one episode."""
    return jax.vmap(world.observe)(_recorded(world, net, 0, 1)[1][0])


def _recorded(world: Environment, net: Net, seed: int, count: int) -> tuple[Any, Any]:
    def record() -> Any:
        over, steps = episodes.record(world, likeliest(world, net), jax.random.key(seed), count)
        return episodes.outcomes(world, over), steps

    outcomes, steps = jax.device_get(jax.jit(record)())
    return outcomes, jax.tree.map(lambda leaf: leaf[: outcomes["length"][0]], steps)
