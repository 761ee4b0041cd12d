"""The readout of Evolino (Schmidhuber, Wierstra, Gagliolo and Gomez 2007)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.lapack import unbatched
from lstm_jax.core.types import Params
from lstm_jax.models.heads import apply_at, without_head
from lstm_jax.models.precision import widened
from lstm_jax.tasks.task import Batch
from lstm_jax.training.supervised import Supervised

# Of each feature's mean square. It keeps the normal equations solvable in float32.
_RIDGE = 1e-5


def with_fitted_head(judge: Supervised, params: Params, key: PRNGKeyArray, step: Array) -> Params:
    """`params`, whose head is the least-squares fit to the training batch of `key` and `step`."""
    if (body := without_head(judge.model)) is None:
        raise ValueError("method.evolino needs a Stack with a head of its own")
    own = judge.narrowed({name: params[name] for name in params if name != "head"})

    def fitted(batch: Batch) -> Params:
        options = {"reset": batch.reset, "outputs": judge.task.outputs, "backend": judge.backend}
        _, features = apply_at(batch.steps, body, own, batch.inputs, None, batch.lengths, **options)
        features = widened(features)
        if "bias" in params["head"]:
            features = jnp.append(features, jnp.ones_like(features[..., :1]), -1)
        targets = _as_vectors(batch.targets, (*features.shape[:-1], judge.width))
        counted = jnp.ones(targets.shape, bool)
        if batch.lengths is not None and judge.task.outputs == "all":
            counted = (counted.T & (jnp.arange(targets.shape[1])[:, None] < batch.lengths)).T
        if batch.scored is not None:
            counted = (counted.T & batch.scored.T).T
        solution = least_squares(features, judge.task.unsquashed(targets), counted)
        if "bias" in params["head"]:
            return {"kernel": solution[:-1], "bias": solution[-1]}
        return {"kernel": solution}

    return {**params, "head": judge.on_batch(fitted, key, step)}


def least_squares(features: Array, targets: Array, counted: Array) -> Array:
    """The matrix from `features` to the `targets` that are `counted`, along their last axes."""
    xs, ys, counted = (array.reshape(-1, array.shape[-1]) for array in (features, targets, counted))

    def column(y: Array, counted: Array) -> Array:
        x = jnp.where(counted[:, None], xs, 0)
        gram = x.T @ x
        ridge = jnp.diag(_RIDGE * jnp.diag(gram) + jnp.finfo(gram.dtype).eps)
        return unbatched(jnp.linalg.solve, gram + ridge, x.T @ jnp.where(counted, y, 0))

    return jax.vmap(column, 1, 1)(ys, counted)


def _as_vectors(targets: object, shape: tuple[int, ...]) -> Array:
    if isinstance(targets, jax.Array):
        if targets.shape == shape:
            return targets.astype("float32")
        if targets.shape == shape[:-1] and jnp.issubdtype(targets.dtype, jnp.integer):
            return jax.nn.one_hot(targets, shape[-1])
    raise ValueError("method.evolino needs a task with a vector or a label for each prediction")
