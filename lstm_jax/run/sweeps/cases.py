"""Axes whose values are names, each of which sets several keys."""

import reprlib
from collections.abc import Mapping
from typing import Any

from lstm_jax.core.registry import suggestion
from lstm_jax.run.config.schema import keys_of
from lstm_jax.run.config.sections import SWEEP_SECTIONS, Config
from lstm_jax.run.errors import RunError
from lstm_jax.run.store.documents import Tree, dotted

Cases = Mapping[str, Mapping[str, Tree]]
"""For each such axis, what each of its names sets, by dotted key."""


def read_cases(section: Any) -> Cases:
    """Checks the `cases` section of a config."""
    taken = {*SWEEP_SECTIONS, *(key.name.partition(".")[0] for key in keys_of(Config))}
    cases = {}
    for axis, named in _mapping(section or {}, "cases").items():
        if str(axis).partition(".")[0] in taken:
            raise RunError(f"cases.{axis}: that is a key of a config; give the axis another name")
        cases[axis] = {
            name: dotted(_mapping(keys, f"cases.{axis}.{name}"))
            for name, keys in _mapping(named, f"cases.{axis}").items()
        }
    return cases


def spelt_out(swept: Tree, cases: Cases) -> Tree:
    """The config keys that a member sets. Any other axis outranks a case."""
    keys: Tree = {}
    for axis, named in cases.items():
        if axis not in swept:
            raise RunError(f"cases.{axis} is not swept; add sweep.{axis}: [{', '.join(named)}]")
        if (name := str(swept[axis])) not in named:
            raise RunError(f"cases.{axis} has no {name[:80]!r}; {suggestion(name, named)}")
        keys |= named[name]
    others = {key: value for key, value in swept.items() if key not in cases}
    return {key: value for key, value in keys.items() if key not in others} | others


def _mapping(value: Any, key: str) -> Tree:
    if not isinstance(value, dict):
        raise RunError(f"{key}: expected a mapping; got {reprlib.repr(value)}")
    return {str(name): inner for name, inner in value.items()}
