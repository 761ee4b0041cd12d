"""The weights that a run starts from, and those that it leaves as they are."""

import dataclasses
import functools
from collections.abc import Collection, Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from lstm_jax.core.lapack import unbatched
from lstm_jax.core.naming import by_name
from lstm_jax.core.pairs import is_complex
from lstm_jax.core.settings import Settings
from lstm_jax.core.types import Params, Shape
from lstm_jax.models.buffers import learned


class Start(Settings):
    """Names are dotted, as in `layer_0.bias`, and the start of one stands for all below it.

    Attributes:
        weights: By name. If there are any, they must be all that are not `fresh`.
        fresh: Those that are drawn all the same.
        frozen: Those that do not learn.
    """

    weights: dict[str, Any] = dataclasses.field(default_factory=dict)
    fresh: tuple[str, ...] = ()
    frozen: tuple[str, ...] = ()

    def init(self, model: Any, key: PRNGKeyArray, feature_shape: Shape) -> Params:
        """Raises `ValueError` for a weight that is missing, surplus or misshapen."""
        params = draw(model, key, feature_shape)
        drawn = by_name(params)
        if self.frozen and chosen(drawn, self.frozen, "train.frozen") >= set(
            by_name(learned(params))
        ):
            raise ValueError("train.frozen leaves no weight to learn")
        if not self.weights:
            return params
        every = drawn | self.weights
        for name in sorted(set(every) - chosen(every, self.fresh, "start.fresh")):
            shapes = [
                jnp.shape(own[name]) if name in own else "none" for own in (drawn, self.weights)
            ]
            if shapes[0] != shapes[1]:
                raise ValueError(
                    f"for {name}, the model has {shapes[0]} and start.path has {shapes[1]}; change "
                    "the model, or name it in start.fresh"
                )
            if is_complex(self.weights[name]) and not is_complex(drawn[name]):
                raise ValueError(f"{name} is complex in start.path, and real in the model")
            drawn[name] = jnp.asarray(self.weights[name], drawn[name].dtype)
        return jax.tree.unflatten(jax.tree.structure(params), drawn.values())

    def held(self, params: Params) -> Params:
        """With no gradient for the frozen ones, which therefore count towards no clipping."""
        return self.kept(params, jax.lax.stop_gradient(params))

    def kept(self, params: Params, before: Params) -> Params:
        """With the frozen ones as they were, whatever the weight decay did."""
        new, old = by_name(params), by_name(before)
        new |= {name: old[name] for name in chosen(new, self.frozen, "train.frozen")}
        return jax.tree.unflatten(jax.tree.structure(params), new.values())


def draw(model: Any, key: PRNGKeyArray, feature_shape: Shape) -> Params:
    """`model.init`, safe under a sweep's `vmap` even if a user's cell factorises a matrix."""
    init = functools.partial(model.init, key, feature_shape)
    return unbatched(init) if isinstance(key, jax.core.Tracer) else init()


def chosen(names: Collection[str], starts: Iterable[str], setting: str) -> set[str]:
    """The names at or below any of `starts`, each of which must match one."""
    found: set[str] = set()
    for start in starts:
        if not (own := {name for name in names if f"{name}.".startswith(f"{start}.")}):
            raise ValueError(f"{setting}: no weight is named {start!r}; see {', '.join(names)}")
        found |= own
    return found
