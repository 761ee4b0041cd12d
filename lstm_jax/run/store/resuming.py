"""How a folder is resumed, and how far its own config is trusted then."""

import contextlib
import re
import shlex
import sys
from pathlib import Path

import jax

from lstm_jax.core.registry import imported_only
from lstm_jax.run.store.documents import Tree
from lstm_jax.run.store.folder import RunFolder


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
