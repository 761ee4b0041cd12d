"""The best single prediction for all targets."""

import jax
import numpy as np

from lstm_jax.tasks.arrays.host import Source
from lstm_jax.tasks.arrays.losses import Loss

_VALUES_PER_CHUNK = 2**20


def constant_guess(source: Source, loss: str | Loss) -> np.ndarray:
    """From the training split, or from validation if training is an iterable."""
    form, split = source.form, "training" if "training" in source.parts else "validation"
    pool, items = source.parts[split]
    pieces = min(-(-pool.ys.size // _VALUES_PER_CHUNK), len(items))
    total, count = np.zeros(len(form.labels) if form.labels else form.target), 0
    for first in range(pieces):
        targets = source.targets(split, items[first::pieces])
        total += np.bincount(targets, None, len(total)) if form.labels else targets.sum(0, float)
        count += len(targets)
    # A class that training lacks counts as half an example, which keeps its loss finite.
    guess = np.log(np.maximum(total, 0.5) / count) if form.labels else total / count
    if isinstance(loss, str):
        return np.asarray(guess, np.float32)
    start = np.resize(guess, form.prediction).astype(np.float32)
    return _minimised(loss, start, targets[:: -(-len(targets) * start.size // _VALUES_PER_CHUNK)])


def _minimised(loss: Loss, start: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """A user's loss may read a prediction as anything: a quantile, a logit, a log of a rate."""
    from scipy.optimize import minimize  # type: ignore[import-untyped]

    @jax.jit
    @jax.value_and_grad
    def mean(flat: jax.Array, targets: jax.Array) -> jax.Array:
        every = jax.numpy.broadcast_to(flat.reshape(start.shape), (len(targets), *start.shape))
        return loss(every, targets).mean()

    def on_host(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = mean(flat.astype(np.float32), targets)
        return float(value), np.asarray(gradient, float)

    starts = start.ravel(), np.zeros(start.size)
    found = [minimize(on_host, own, jac=True, method="L-BFGS-B") for own in starts]
    best = min(found, key=lambda own: np.nan_to_num(own.fun, nan=np.inf))
    return best.x.reshape(start.shape).astype(np.float32)
