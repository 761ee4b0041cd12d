"""A task in which only the times of the samples give the answer."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

import lstm_jax as lj


class Waves(lj.Task):
    """Say whether a sine, sampled at random times, has a period between 5 and 6.

    After the first task of Neil, Pfeiffer and Liu (2016), but with a fixed number of samples and
    nearer rivals: the other half of the periods are between 3 and 5, or 6 and 8. The columns are
    the sine and the time gap, which is exponential with mean 1.
    """

    length: int = 60

    objective = "cross_entropy"
    outputs = "last"
    output_size = 1
    goal = lj.Goal("accuracy", maximize=True)

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> lj.Batch:
        wave_key, gap_key = jax.random.split(key)
        coin, place, phase = jax.random.uniform(wave_key, (3, batch_size, 1))
        inside = coin < 0.5
        period = jnp.where(inside, 5 + place, 3 + 4 * place + (place > 0.5))
        gaps = jax.random.exponential(gap_key, (batch_size, self.length))
        values = jnp.sin(2 * jnp.pi * (gaps.cumsum(1) / period + phase))
        return lj.Batch(jnp.stack([values, gaps], -1), inside.astype(jnp.float32))

    def score(self, predictions: Array, batch: lj.Batch) -> dict[str, Array]:
        return {
            "cross_entropy": optax.sigmoid_binary_cross_entropy(predictions, batch.targets).mean(),
            "accuracy": ((predictions > 0) == batch.targets).mean(),
        }

    def baseline(self) -> dict[str, float]:
        return {"accuracy": 0.5}
