"""How a folder is resumed, and how far its own config is trusted then."""

import contextlib
import os
import re
import shlex
import sys
from pathlib import Path

import jax

from lstm_jax.core.registry import imported_only
from lstm_jax.run.errors import RunError
from lstm_jax.run.store import spares
from lstm_jax.run.store.documents import Tree
from lstm_jax.run.store.folder import LOCK, RunFolder

# What a run writes into. Any other file is replaced by a rename, which follows no link.
_ENTERED = (LOCK, spares.FOLDER, "set-aside", "tensorboard", "checkpoints")


def comes_with(config: object, out: str | Path | None) -> bool:
    """Whether the config is a file of the folder, and so not of the user's own choosing."""
    if out is None or not isinstance(config, str | Path):
        return False
    folder, file = Path(out).resolve(), Path(config)
    inside = folder in file.resolve().parents or folder == file.parent.resolve()
    return inside and file.name in ("config.yaml", "sweep.yaml")


def trust(config: object, resumed: str | Path | None) -> contextlib.AbstractContextManager[None]:
    """A block in which a config may import classes, unless it `comes_with` the folder."""
    return imported_only() if comes_with(config, resumed) else contextlib.nullcontext()


def require_no_way_out(folder: RunFolder) -> None:
    """Raises `RunError` for a link through which a resume would change files elsewhere."""
    top, home = folder.path, os.path.realpath(folder.path)
    for part in (top, top / "members", *top.glob("members/*/"), *top.glob("fold-*")):
        named = (part / name for name in _ENTERED)  # A glob would miss a link to nothing.
        for path in (part, *named, *part.glob("tensorboard/*"), *part.glob("checkpoints/*")):
            if not Path(os.path.realpath(path)).is_relative_to(home):
                raise RunError(
                    f"cannot resume {top}: {path} is a link out of it. If it is yours, "
                    "put what it points to in its place"
                )


def to_continue(folder: RunFolder, tree: Tree) -> str:
    """The command that resumes the folder, whose config is `tree`."""
    if not folder.command:
        return "to continue: make the same call with resume=True"
    texts = (leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, str))
    named = (re.fullmatch(r"([\w.]+):[\w.]+", text) for text in texts)
    modules = sorted({found[1] for found in named if found and found[1] in sys.modules})
    allowed = (word for module in modules for word in ("--allow", module))
    words = folder.command, str(folder.marker), "--out", str(folder.path), "--resume", *allowed
    return f"to continue: lstm-jax {shlex.join(words)}"
