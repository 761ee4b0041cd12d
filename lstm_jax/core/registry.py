"""Finding a class from the name that a config gives it."""

import contextlib
import contextvars
import difflib
import functools
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar, cast

Base = TypeVar("Base")
Class = TypeVar("Class", bound=type)

_may_import = contextvars.ContextVar("may_import", default=True)


@contextlib.contextmanager
def imported_only() -> Iterator[None]:
    """A block in which `package.module:Class` runs no code: its module must be imported already.

    It is for names that came with a file, and that the user may never have seen.
    """
    token = _may_import.set(False)
    try:
        yield
    finally:
        _may_import.reset(token)


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of an error about an unknown `name`: its nearest neighbour, or else all names."""
    known = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"


class Registry(Generic[Base]):
    """The named subclasses of `base`. A class registers itself beside its definition.

    The package `shipped` is imported on first use, so that its classes are always there.
    """

    def __init__(self, kind: str, base: type, shipped: str | None = None) -> None:
        self._kind = kind
        self._base = base
        self._shipped = shipped
        self._registered: dict[str, type[Base]] = {}

    @property
    def _classes(self) -> dict[str, type[Base]]:
        if self._shipped is not None:
            importlib.import_module(self._shipped)
        return self._registered

    def register(self, name: str) -> Callable[[Class], Class]:
        """A class decorator that makes the class available as `name`."""

        def add(cls: Class) -> Class:
            if name in self._classes:
                raise ValueError(f"a {self._kind} named {name!r} is already registered")
            self._classes[name] = cls
            return cls

        return add

    def discover(self, package: str) -> None:
        """Imports every module under `package`, so that a new file needs no wiring."""
        path = importlib.import_module(package).__path__
        for module in pkgutil.walk_packages(path, f"{package}."):
            importlib.import_module(module.name)

    def names(self) -> list[str]:
        """The registered names, sorted."""
        return sorted(self._classes)

    def get(self, name: str) -> type[Base]:
        """The class registered as `name`, or the one that `package.module:Class` points to."""
        if ":" in name:
            return self._imported(name)
        if name not in self._classes:
            raise ValueError(f"unknown {self._kind} {name!r}; {suggestion(name, self._classes)}")
        return self._classes[name]

    def _imported(self, name: str) -> type[Base]:
        module, _, inside = name.partition(":")
        if not _may_import.get() and module not in sys.modules:
            raise ValueError(
                f"the {self._kind} {name!r} is code that a saved run may not import by itself. If "
                f"you trust it, pass --allow {module}, or in Python import {module} first"
            )
        try:
            if _may_import.get():
                found = pkgutil.resolve_name(name)
            else:  # A plain `getattr` could make a lazy module import more.
                found = functools.reduce(
                    inspect.getattr_static, inside.split("."), sys.modules[module]
                )
        except (ImportError, AttributeError, SyntaxError, ValueError) as error:
            raise ValueError(f"cannot import the {self._kind} {name!r}: {error}") from error
        if not (isinstance(found, type) and issubclass(found, self._base)):
            raise ValueError(f"{name!r} is not a subclass of {self._base.__name__}")
        return cast(type[Base], found)
