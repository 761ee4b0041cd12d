"""Holding an imported model against its original, where that can be run."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from lstm_jax.core.types import Params
from lstm_jax.interop.layers import feature_shape_of
from lstm_jax.models import Embedding, Stack

# The original may run on a GPU, whose products keep ten bits.
TOLERANCE = 2e-3


def require_agreement(
    model: Stack,
    params: Params,
    original: Callable[[np.ndarray], Any],
    library: str,
    rows: int = 3,
    steps: int = 7,
    step: int | None = None,
    tolerance: float = TOLERANCE,
) -> None:
    """Raises `ValueError` unless both give the same outputs on random inputs.

    `original` maps batch-major inputs to its outputs: for every step, for the last, or for
    the given `step`, which in a bidirectional model is another thing.
    """
    rng = np.random.default_rng(0)
    xs: np.ndarray
    if isinstance(model.embedding, Embedding):
        tokens = model.embedding.vocabulary
        xs = rng.integers(min(1, tokens - 1), tokens, (rows, steps)).astype(np.int32)
    else:
        xs = rng.normal(size=(rows, steps, *feature_shape_of(model, params, library)))
        xs[1::2] *= 8  # Past the corners of functions such as relu6.
        xs = xs.astype(np.float32)
    padded = np.zeros((rows, steps), bool)
    padded[0, 2:][-2:] = True  # A model may find its lengths from the padding.
    xs[padded] = model.mask_value or 0
    theirs = np.asarray(original(xs), np.float32)
    if model.mask_value is not None and theirs.ndim == 3 and theirs.shape[:2] == padded.shape:
        theirs = np.where(padded[..., None], 0, theirs)
    outputs: Any = "all" if theirs.ndim == 3 or step is not None else "last"
    with jax.default_matmul_precision("highest"):
        run = jax.jit(lambda params: model.apply(params, xs, outputs=outputs, backend="scan")[1])
        ours = np.asarray(run(params))
    ours = ours if step is None else ours[:, step]
    if ours.shape != theirs.shape:
        found = f"outputs of shape {ours.shape}, not {theirs.shape}"
    elif not np.array_equal(finite := np.isfinite(ours), np.isfinite(theirs)) or not finite.any():
        found = "outputs that are not finite"
    elif (error := abs(ours - theirs)[finite].max()) > tolerance * abs(theirs[finite]).max():
        found = f"outputs that differ by {error:.2g}"
    else:
        return
    raise ValueError(
        f"the {library} model does something that its layers do not show: on random inputs, "
        f"those layers in sequence give {found}. Pass prefix= to import a part of it"
    )
