"""Another library's weights by name. Each must be taken, in the shape that is expected."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np

from lstm_jax.interop.files import as_path, read_arrays

Prefix = str | Sequence[str] | None
_SHOWN = 4
_LARGEST = 1e30  # Two biases must add up in float32.


class Weights:
    """Those whose names start with a prefix.

    Attributes:
        names: Of all that were picked, in the order of the source.
    """

    def __init__(self, arrays: Mapping[str, Any], prefix: Prefix) -> None:
        self.prefixes = prefixes(prefix)
        require_matches(arrays, self.prefixes, "weight")
        self._left = {name: arrays[name] for name in arrays if name.startswith(self.prefixes)}
        self.names = list(self._left)

    @classmethod
    def read(cls, source: Any, prefix: Prefix, separator: str) -> Self:
        """From a file or from nested dicts, whose keys are joined by `separator`."""
        if path := as_path(source):
            return cls(read_arrays(path, lambda name: name.startswith(prefixes(prefix))), prefix)
        if not isinstance(source, Mapping):
            kind = type(source).__name__
            raise TypeError(f"expected a model, a dict of arrays or a file's name; got a {kind}")
        return cls(dict(_flattened(source, separator)), prefix)

    def __contains__(self, name: str) -> bool:
        return name in self._left

    def axes(self, name: str) -> int:
        """Of a weight which is yet to be taken, or 0."""
        return np.ndim(self._left.get(name, 0))

    def shape(self, name: str, axes: int = 2) -> tuple[int, ...]:
        """That of a weight which is yet to be taken."""
        if name not in self:
            raise ValueError(f"the weight {name} is missing")
        shape = tuple(np.shape(self._left[name]))
        if len(shape) != axes or 0 in shape:
            raise ValueError(f"expected {name} to have {axes} axes, none empty; got {shape}")
        return shape

    def take(self, name: str, *shape: int | None, kind: Any = jnp.floating) -> np.ndarray:
        """None stands for any size. Floats of under 32 bits are widened."""
        own = self.shape(name, len(shape))
        expected = tuple(size or actual for size, actual in zip(shape, own, strict=True))
        if own != expected:
            raise ValueError(f"expected {name} of shape {expected}; got {own}")
        array = as_numpy(self._left.pop(name))
        if not jnp.issubdtype(array.dtype, kind):
            raise ValueError(f"expected {name} to hold floats; got {array.dtype}")
        array = array.astype(np.float32) if array.dtype.itemsize < 4 else array
        if not (np.isfinite(array).all() and np.abs(array).max(initial=0) <= _LARGEST):
            raise ValueError(f"the weight {name} is not finite, or is beyond {_LARGEST:g}")
        return array

    def put(self, name: str, array: np.ndarray, source: str) -> None:
        """A weight that was computed from `source`, and is picked as that was."""
        self._left[name] = array
        self.names[self.names.index(source)] = name

    def bias(self, name: str, size: int, expected: bool = False) -> np.ndarray:
        """Zeros if there is none, and none is `expected`."""
        return self.take(name, size) if expected or name in self else np.zeros(size, np.float32)

    def in_order(self, paths: Iterable[str], known: bool = False) -> list[str]:
        """Layers by their prefixes, and then by their numbers, unless their order is `known`."""
        groups: dict[int, list[str]] = {}
        for path in dict.fromkeys(paths):
            own = next(name for name in self.names if name.startswith(path))
            # The longest, since "lstm" also starts the names that "lstm_1" was listed for.
            start = max(filter(own.startswith, self.prefixes), key=len)
            groups.setdefault(self.prefixes.index(start), []).append(path)
        for group in groups.values():
            if not known and len({re.sub(r"_?\d+", "", path) for path in group}) > 1:
                raise ValueError(
                    f"nothing tells the order of the layers {listed(group)}; list their names as "
                    "prefix, lowest first, if each reads the one before"
                )
            if not known:
                group.sort(key=lambda path: [int(number) for number in re.findall(r"\d+", path)])
        return [path for index in sorted(groups) for path in groups[index]]

    def require_all_taken(self) -> None:
        """Raises `ValueError` for any that belong to no recurrent layer."""
        if self._left:
            raise ValueError(
                f"no recurrent layer has the weights {listed(self._left)}; to import a part of a "
                "model, pass the start of its names as prefix"
            )


def prefixes(prefix: Prefix) -> tuple[str, ...]:
    """Never empty."""
    return (prefix,) if isinstance(prefix, str) else tuple(prefix or [""])


def require_matches(names: Iterable[str], starts: Iterable[str], kind: str) -> None:
    """Raises `ValueError` for a prefix that picks nothing."""
    for start in starts:
        if not any(name.startswith(start) for name in names):
            raise ValueError(f"no {kind}'s name starts with {start!r}; there are {listed(names)}")


def listed(names: Iterable[str]) -> str:
    """The first few, for a message."""
    every = list(names)
    more = f" and {len(every) - _SHOWN} more" * (len(every) > _SHOWN)
    return ", ".join(map(repr, every[:_SHOWN])) + more or "none"


def settled(name: str, given: Any, recorded: Any, layer: str, default: Any = None) -> Any:
    """A setting that weights do not show, from the caller or from the source's own record."""
    if given is not None and recorded is not None and given != recorded:
        raise ValueError(f"{layer!r} has {name}={recorded!r}, and not {given!r}")
    for value in (recorded, given, default):
        if value is not None:
            return value
    raise ValueError(f"the weights of {layer!r} do not show its {name}; pass {name}=")


def _flattened(tree: Mapping[Any, Any], separator: str) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}{separator}{name}", a) for name, a in _flattened(value, separator))
        else:
            yield str(key), value


def as_numpy(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):  # PyTorch's, which NumPy reads on no other device or in bfloat16.
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.itemsize < 4 else value
        value = value.numpy()
    return np.array(value)
