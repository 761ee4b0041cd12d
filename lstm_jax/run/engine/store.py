"""A run folder as every process of a job sees it: only the first touches it."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from rich.console import Console

from lstm_jax.run.engine import cluster
from lstm_jax.run.errors import RunError
from lstm_jax.run.store import frames
from lstm_jax.run.store.documents import Tree, format_document
from lstm_jax.run.store.folder import RunFolder
from lstm_jax.run.store.formats import FORMAT
from lstm_jax.run.store.repair import repaired
from lstm_jax.run.store.resuming import require_no_way_out

Folder = TypeVar("Folder", bound=RunFolder)
P = ParamSpec("P")


class Store(Generic[Folder]):
    """Where a run is kept. With no folder, nothing is read or written."""

    def __init__(self, folder: Folder | None) -> None:
        self.folder = folder

    def do(
        self, function: Callable[Concatenate[Folder, P], Any], *rest: P.args, **named: P.kwargs
    ) -> Any:
        """`function(folder, ...)` on the first process, whose result or error all get; or None."""
        if (folder := self.folder) is None:
            return None
        return cluster.on_first(lambda: function(folder, *rest, **named))

    def mark(self, tree: Tree) -> None:
        """Writes down what is trained here, with any DataFrames that it names."""
        self.do(lambda folder: folder.write(folder.marker, format_document(tree)))
        self.do(frames.keep, tree)


class Place(Generic[Folder]):
    """The folder that a run or a sweep was given, if any, before it is opened.

    One that resumes is repaired at once, since its config may be read from there.

    Attributes:
        earlier: What there is to resume from.
        format: The one that the run is to keep to.
    """

    def __init__(
        self,
        given: Folder | None,
        resume: bool,
        console: Console,
        repaired: Callable[[Folder], Iterable[str]] = repaired,
    ) -> None:
        if resume and given is None:
            raise RunError("--resume needs --out, the folder to continue")
        self._given, self._resume, self.console = given, resume, console
        self.earlier = Store(given if resume else None)
        self.earlier.do(self._repair, repaired)
        self.format: int = self.earlier.do(RunFolder.format) or FORMAT

    def check(self, tree: Tree) -> None:
        """Refuses, before anything compiles, what `opened` would."""
        cluster.require_alike("their config", format_document(tree).encode())
        Store(self._given).do(self._compare, tree)

    @contextlib.contextmanager
    def opened(
        self, tree: Tree, fresh: tuple[type[Folder], str] | None = None
    ) -> Iterator[Store[Folder]]:
        """A block in which it is this run's alone. `fresh` is the kind and name of a default."""
        folder = self._given
        if folder is None and fresh is not None:
            kind, name = fresh
            folder = kind(cluster.on_first(lambda: str(kind.fresh(name).path)))
        if folder is None:
            yield Store(None)
            return
        store = Store(folder)
        with cluster.held_by_first(folder.locked):
            # Another run may have come and gone during compilation.
            if not store.do(self._compare, tree):
                self.console.print(
                    f"note: {folder.marker} is lost, so the given config is taken on trust"
                )
            if not self._resume:
                store.do(RunFolder.forget_spares)
            yield store

    def _compare(self, folder: Folder, tree: Tree) -> bool:
        if not self._resume:
            folder.require_empty()
        return not self._resume or folder.is_unchanged(tree)

    def _repair(self, folder: Folder, repaired: Callable[[Folder], Iterable[str]]) -> None:
        folder.require_begun()
        require_no_way_out(folder)
        with folder.locked():
            for note in repaired(folder):
                self.console.print(f"note: {note}")
                if self.console.quiet:  # It may have undone an edit, which the caller must learn.
                    warnings.warn(note, stacklevel=1)
