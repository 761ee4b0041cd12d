"""The folder of a run of objects. No config builds them again, so it only recognises them."""

import contextlib
import dataclasses
import functools
import hashlib
import importlib.metadata
import itertools
import sys
import types
import warnings
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from lstm_jax.run.errors import RunError
from lstm_jax.run.store.folder import RunFolder

_MAX_DEPTH = 24
_MAX_LENGTH = 20_000
_QUOTED = 40
# Their code changes between versions, and its name says enough.
_LIBRARIES = ("flax", "jax", "lstm_jax", "numpy", "optax", "sklearn")
DESCRIBED = ("model", "task", "optimizer", "method")


class ObjectsFolder(RunFolder):
    """In the place of a config, it has what `described` says of each object."""

    command = ""
    may_change = ("steps", "patience", "stop_at")

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        self.marker = self.path / "objects.yaml"

    def require_unchanged(self, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
        free = ["versions", *(k for k in DESCRIBED if k in now and excused(before, k, now[k]))]
        before = {**before, **{key: now[key] for key in free if key in now}}
        for key, own in now.items():
            if isinstance(own, str) and before[key] != own:
                raise RunError(
                    f"cannot resume {self.path}: its {key} {difference(before[key], own)}. Give "
                    "the same objects, or another --out"
                )
        super().require_unchanged(before, now)

    def _require_own_kind(self) -> None:
        if self.config.exists():
            raise RunError(f"{self.path} was trained from a config, so lj.train resumes it")


def versions() -> str:
    """Of all whose insides show in a description."""
    own = {name: importlib.metadata.version(name) for name in ("flax", "jax", "optax")}
    own["lstm_jax"] = sys.modules["lstm_jax"].__version__  # No layer imports the top one.
    own["Python"] = "{}.{}".format(*sys.version_info)
    return ", ".join(f"{name} {version}" for name, version in own.items())


def excused(saved: Mapping[str, Any], key: str, now: str) -> bool:
    """Whether an upgrade may be why an object is described otherwise. If so, it warns."""
    if saved.get(key) == now or saved.get("versions", versions()) == versions():
        return False
    warnings.warn(
        f"the run's {key} {difference(saved.get(key), now)}. It is taken to be the same, since "
        f"the run was written under other versions: {saved['versions']}",
        stacklevel=1,
    )
    return True


def difference(before: object, now: str) -> str:
    """Where two descriptions part, as the end of a sentence."""
    pairs = enumerate(itertools.zip_longest(str(before), now))
    start = max(next((at for at, (a, b) in pairs if a != b), 0) - _QUOTED, 0)
    was, has = (
        "..." * bool(start) + str(text)[start : start + 2 * _QUOTED] for text in (before, now)
    )
    return f"had `{was}`, and now has `{has}`"


def described(thing: Any, weights: bool = False) -> str:
    """Text that is the same for an equal object in another process, as `repr` need not be.

    A function is told by its name, its code and what it closes over, which is where an optax
    transformation has its rates. If the arrays are `weights`, only their shapes count.
    """
    text = _text(thing, weights, ())
    if len(text) > _MAX_LENGTH:
        return f"{text[:_MAX_LENGTH]}... #{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return text


def _text(thing: Any, weights: bool, around: tuple[int, ...]) -> str:
    if thing is None or isinstance(thing, str | bytes | int | float | complex):
        return repr(thing.item() if isinstance(thing, np.generic) else thing)
    if isinstance(thing, np.generic | np.dtype | Path):
        return str(thing)
    if isinstance(thing, jax.Array | np.ndarray):
        if (
            weights
            or jax.dtypes.issubdtype(thing.dtype, jax.dtypes.prng_key)
            or thing.dtype == object
        ):
            return f"array{thing.shape}"
        return f"array{thing.shape}#{zlib.crc32(np.asarray(thing).tobytes()):08x}"
    name = getattr(thing, "__name__", None) if callable(thing) else None
    name = name if isinstance(name, str) else type(thing).__name__
    if id(thing) in around or len(around) > _MAX_DEPTH:
        return name
    inner = functools.partial(_text, weights=weights, around=(*around, id(thing)))
    if isinstance(thing, set | frozenset):
        return f"{{{', '.join(sorted(map(inner, thing)))}}}"
    if isinstance(thing, list | tuple):
        return f"[{', '.join(map(inner, thing))}]"
    parts = ", ".join(f"{key}={inner(part)}" for key, part in _parts(thing, weights).items())
    return f"{name}({parts})"


def _parts(thing: Any, weights: bool) -> Mapping[Any, Any]:
    if isinstance(thing, type | types.ModuleType):
        return {}
    if isinstance(thing, Mapping):
        return dict(sorted(thing.items(), key=lambda item: str(item[0])))
    if isinstance(thing, functools.partial):
        return {"of": thing.func, "given": thing.args, **thing.keywords}
    if isinstance(thing, types.MethodType):
        return {"of": thing.__self__}
    if isinstance(thing, types.FunctionType):
        return _closed_over(thing, weights)
    if dataclasses.is_dataclass(thing):
        own = (f for f in dataclasses.fields(thing) if f.repr and f.metadata.get("config", True))
        # One that a later version adds has its default, and so changes nothing.
        values = ((f, getattr(thing, f.name, None)) for f in own)
        return {f.name: value for f, value in values if not _is_default(f, value)}
    if wrapped := getattr(thing, "__wrapped__", None):
        return {"of": wrapped}
    return {
        k: v for k, v in sorted(getattr(thing, "__dict__", {}).items()) if not k.startswith("_")
    }


def _is_default(field: dataclasses.Field[Any], value: Any) -> bool:
    return isinstance(value, str | int | float | None) and value == field.default


def _closed_over(function: types.FunctionType, weights: bool) -> dict[str, Any]:
    code, parts = function.__code__, dict[str, Any]()
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has no value yet.
            parts[name] = cell.cell_contents
    if (function.__module__ or "").partition(".")[0] in _LIBRARIES:
        return parts
    numbers = {name: function.__globals__.get(name) for name in code.co_names}
    parts |= {name: value for name, value in numbers.items() if isinstance(value, int | float)}
    constants = [own for own in code.co_consts if isinstance(own, int | float)]
    # Bytecode differs between versions of Python, under any of which weights must load.
    body = (b"" if weights else code.co_code) + repr((code.co_names, constants)).encode()
    defaults = function.__defaults__, function.__kwdefaults__
    return (
        parts
        | {"code": f"{zlib.crc32(body):08x}"}
        | ({"defaults": defaults} if any(defaults) else {})
    )
