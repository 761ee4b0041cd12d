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
from typing import Any, Generic, TypeVar, cast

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


@functools.cache
def _sources(package: str) -> dict[str, str | None]:
    """The text of each module under a package, with none imported. Bytecode alone has None."""

    def under(name: str, path: Iterable[str]) -> Iterator[tuple[str, str | None]]:
        for module in pkgutil.iter_modules(path, f"{name}."):
            spec: Any = module.module_finder.find_spec(module.name, None)
            yield module.name, spec.loader.get_source(module.name)
            yield from under(module.name, spec.submodule_search_locations or ())

    return dict(under(package, importlib.import_module(package).__path__))


class Registry(Generic[Base]):
    """The named subclasses of `base`. A class registers itself beside its definition.

    A file of the package `shipped` is imported when a name that it registers is first wanted, so
    a new file needs no wiring, and nobody waits for the libraries of the others.
    """

    def __init__(self, kind: str, base: type, shipped: str | None = None) -> None:
        self._kind = kind
        self._base = base
        self._shipped = shipped
        self._classes: dict[str, type[Base]] = {}

    def __contains__(self, name: object) -> bool:
        if name not in self._classes:
            self._import_files_with(f'.register("{name}")')
        return name in self._classes

    def _import_files_with(self, text: str) -> None:
        for module, source in _sources(self._shipped).items() if self._shipped else ():
            if source is None or text in source:
                importlib.import_module(module)

    def register(self, name: str) -> Callable[[Class], Class]:
        """A class decorator that makes the class available as `name`."""

        def add(cls: Class) -> Class:
            if name in self:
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
        self._import_files_with(".register(")
        return sorted(self._classes)

    def name_of(self, cls: type) -> str | None:
        """That under which a class is registered."""
        return next((name for name, own in self._classes.items() if own is cls), None)

    def get(self, name: str) -> type[Base]:
        """The class registered as `name`, or the one that `package.module:Class` points to."""
        if ":" in name:
            return self._imported(name)
        if name not in self:
            raise ValueError(f"unknown {self._kind} {name!r}; {suggestion(name, self.names())}")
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
