"""Orbax checkpoints, one folder per step."""

import shutil
from pathlib import Path
from typing import Any

import jax

from lstm_jax.run.arrays import from_arrays, to_arrays
from lstm_jax.run.errors import RunError

_KEPT = 2


class Checkpoints:
    """Saves before returning, so that a failed write fails the run.

    Orbax renames a folder to its step once it is whole, so a kill leaves the one before.
    """

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()

    def steps(self) -> list[int]:
        """The saved steps, in order."""
        folders = [folder for folder in self._path.glob("*") if folder.name.isdecimal()]
        return sorted(int(folder.name) for folder in folders if any(folder.glob("*")))

    def save(self, step: int, tree: Any) -> None:
        """Adds `step` unless it is there, and then drops old and half-written checkpoints."""
        if step in self.steps():
            return
        folder = self._path / str(step)
        try:
            _checkpointer().save(folder, to_arrays(tree), force=True)
        except (OSError, ValueError) as error:
            raise RunError(f"cannot write the checkpoint {folder}: {error}") from error
        old = [self._path / str(step) for step in self.steps()[:-_KEPT]]
        for stale in [*old, *self._path.glob("*.orbax-checkpoint-tmp*")]:
            shutil.rmtree(stale)

    def restore(self, template: Any = None) -> Any:
        """The latest checkpoint as NumPy arrays, in the structure of `template` or else by name."""
        folder = self._path / str(self.steps()[-1])
        try:
            arrays = _checkpointer().restore(folder)
            return arrays if template is None else from_arrays(arrays, template)
        except Exception as error:  # Orbax reports damage with many types, even bare Exception.
            reason = str(error).partition("\n")[0][:200]
            raise RunError(
                f"cannot read the checkpoint {folder} ({reason}); "
                "move it away to resume from the one before"
            ) from error


def _checkpointer() -> Any:
    # Slow to import, which loading a run is spared.
    import orbax.checkpoint as ocp  # type: ignore[import-untyped]

    # One process saves whole arrays, so it must not wait for the others.
    rank = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=rank, active_processes={rank})
    # OCDBT finds its parts by a glob, which misses them under a folder named like `runs [old]`.
    handler = ocp.PyTreeCheckpointHandler(use_ocdbt=False, multiprocessing_options=alone)
    handler.finalize = lambda directory: None  # It would only warn that it has no parts to merge.
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
