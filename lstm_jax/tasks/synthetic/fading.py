"""A running sum that fades between events at irregular times."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Count, Free
from lstm_jax.tasks.scores import mean_squared_error
from lstm_jax.tasks.task import TASKS, Batch, Scores, Task

_MEAN_GAP = 10.0


@TASKS.register("fading")
class Fading(Task):
    """Report at each event the sum of the values so far, each faded by the time since it came.

    Channel 0 is a standard normal value. Channel 1 is the time since the event before, which is
    exponential with mean 10. A gap Δ multiplies the sum by exp(-Δ / 10). The baseline is the best
    that can be done without reading the gaps, which is to halve the sum at every event.

    Attributes:
        length: The number of events in a sequence.
    """

    length: Free[Count] = 20

    objective = "mse"
    output_size = 1

    def sample(self, key: PRNGKeyArray, batch_size: int, step: Array) -> Batch:
        value_key, gap_key = jax.random.split(key)
        values = jax.random.normal(value_key, (self.length, batch_size, 1))
        gaps = _MEAN_GAP * jax.random.exponential(gap_key, values.shape)

        def add(total: Array, event: Array) -> tuple[Array, Array]:
            total = jnp.exp(-event[:, 1:] / _MEAN_GAP) * total + event[:, :1]
            return total, total

        events = jnp.concatenate([values, gaps], axis=-1)
        _, totals = jax.lax.scan(add, jnp.zeros_like(values[0]), events)
        return Batch(events.swapaxes(0, 1), totals.swapaxes(0, 1))

    def score(self, predictions: Array, batch: Batch) -> Scores:
        return {"mse": mean_squared_error(predictions, batch.targets)}

    def baseline(self) -> dict[str, float]:
        # Each factor is uniform in (0, 1], so the product of k has the variance 1/3^k - 1/4^k.
        ages = np.arange(self.length)
        return {"mse": float(np.cumsum(3.0**-ages - 4.0**-ages).mean())}
