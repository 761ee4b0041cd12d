"""Whether a swept float has found its way into an object."""

import gc
import types
from typing import Any

import jax


def holds_tracer(thing: Any) -> bool:
    """Looks through all that it refers to, closures and private attributes too, but no module."""
    seen, waiting = {}, [thing]
    while waiting:
        if isinstance(own := waiting.pop(), jax.core.Tracer):
            return True
        if id(own) not in seen and not _is_global(own):
            seen[id(own)] = own
            waiting += gc.get_referents(own)
    return False


def _is_global(thing: Any) -> bool:
    if isinstance(thing, type):
        return "<locals>" not in thing.__qualname__
    namespace = type(thing) is dict and "__spec__" in thing
    return namespace or isinstance(thing, types.ModuleType)
