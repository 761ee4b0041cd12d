"""Checking parameters against `init`, since a misshapen one would often broadcast in silence."""

import functools
from typing import Any

import jax
import numpy as np

from lstm_jax.core.naming import by_name
from lstm_jax.core.step import CellStep
from lstm_jax.core.types import Params, Shape


def check_params(owner: Any, params: Params, feature_shape: Shape) -> None:
    """Raises `ValueError` unless `params` has the names and shapes that `owner.init` gives."""
    given = _shapes_by_name(params)
    try:
        expected = _declared(owner, feature_shape)
    except jax.errors.JAXTypeError:  # An `init` that cannot be traced, as one drawing with NumPy.
        return
    if given != expected:  # The remembered shapes may be those of an `init` since redefined.
        _init.clear_cache()  # type: ignore[attr-defined]
        expected = _declared(owner, feature_shape)
    if given == expected:
        return
    kind = type(owner).__name__
    if given.keys() != expected.keys():
        raise ValueError(f"expected params like {expected} for {kind}; got {given}")
    name = next(name for name in given if given[name] != expected[name])
    # The likeliest mistake is in the inputs: see whether the parameters fit another width.
    for width in set(given[name]) - set(expected[name]):
        if _declared(owner, (*feature_shape[:-1], width)) == given:
            raise ValueError(
                f"expected xs of shape (..., {width}) to match the params of {kind}; "
                f"got (..., {feature_shape[-1]})"
            )
    raise ValueError(f"expected {kind}'s {name} of shape {expected[name]}; got {given[name]}")


def _declared(owner: Any, feature_shape: Shape) -> dict[str, Shape]:
    step, settings = CellStep.of(owner, {})
    return _shapes_by_name(_init.eval_shape(step, type(owner).init, feature_shape, settings))


# Only ever traced. It is jitted for the cache, which spares eager calls from tracing it again.
@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _init(step: CellStep, init: Any, feature_shape: Shape, settings: Any) -> Params:
    owner, _ = step.join(settings)
    return init(owner, jax.random.key(0), feature_shape)


def _shapes_by_name(params: Params) -> dict[str, Shape]:
    return {name: np.shape(leaf) for name, leaf in by_name(params).items()}
