"""A linen module as pure functions."""

import contextlib
import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.core import DenyList, unfreeze
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, PRNGKeyArray

from lstm_jax.core.types import Params
from lstm_jax.models.buffers import BUFFERS
from lstm_jax.models.flax.adapter import Adapter, Ran, Static, modes

_SOWN = ("losses", "intermediates", "perturbations")


class Linen(Adapter):
    """The buffers are the collections other than "params", without what is sown."""

    module: Any

    @classmethod
    def of(cls, module: nn.Module) -> "Linen":
        return cls(Static(module))

    @property
    def kind(self) -> Any:
        return type(self.module.value)

    def init(self, key: PRNGKeyArray, xs: Array, offered: dict[str, Any]) -> Params:
        found: dict[tuple[str, ...], Any] = {}
        # Some variables exist only in training. The rest start as no step has yet changed them.
        for training in (True, False):
            variables = self._in_mode(training).init(key, xs, **self.arguments(offered, training))
            found |= flatten_dict(unfreeze(nn.unbox(variables)))
        kept = {
            path if path[0] == "params" else (BUFFERS, *path): jax.tree.map(_strong, value)
            for path, value in found.items()
            if path[0] == "params" or not (path[0] in _SOWN or type(value) is tuple)
        }
        return unflatten_dict(kept)

    def run(
        self, params: Params, xs: Array, offered: dict[str, Any], training: bool, key: PRNGKeyArray
    ) -> Ran:
        # Any other stream falls back on "params".
        rngs = dict(zip(("params", "dropout"), jax.random.split(key), strict=True))
        with contextlib.nullcontext() if training else nn.intercept_methods(_without_dropout):
            ys, changed = self._in_mode(training).apply(
                self.trained(params),
                xs,
                rngs=rngs,
                mutable=DenyList("params"),
                **self.arguments(offered, training),
            )
        after = flatten_dict(unfreeze(changed))
        buffers = {path: after[path] for path in flatten_dict(params.get(BUFFERS, {}))}
        return Ran(ys, unflatten_dict(buffers), jax.tree.leaves(changed.get("losses")))

    def trained(self, params: Params) -> Params:
        return {"params": params.get("params", {}), **params.get(BUFFERS, {})}

    def _in_mode(self, training: bool) -> Any:
        """Some modules have the flag as an attribute."""
        module = self.module.value
        fields = {field.name for field in dataclasses.fields(module)}
        flags = {name: on for name, on in modes(training).items() if name in fields}
        # Flax refuses a flag that is given in both ways.
        return module.clone(**{n: None if self.takes([n]) else on for n, on in flags.items()})


def _strong(value: Any) -> Array:
    """A Python number as an array, whose type no update changes."""
    return jnp.asarray(value, jnp.result_type(value))


def _without_dropout(call: Any, arguments: Any, options: dict[str, Any], context: Any) -> Any:
    """Also that which a module, having no flag, always leaves on."""
    if type(context.module) is nn.Dropout and context.method_name == "__call__":
        return arguments[0] if arguments else options["inputs"]
    return call(*arguments, **options)
