"""One member of a sweep, as the run folder that `train` would have written."""

import contextlib
from pathlib import Path

import numpy as np

from lstm_jax.core.registry import imported_only
from lstm_jax.run.commands.train import Run, write_result
from lstm_jax.run.config.sections import load_config
from lstm_jax.run.errors import RunError
from lstm_jax.run.show.terminal import tensorboard_log
from lstm_jax.run.store import frames, inputs
from lstm_jax.run.store.documents import format_document
from lstm_jax.run.store.files import whole_folder
from lstm_jax.run.store.folder import RunFolder, as_lines
from lstm_jax.run.store.result import Result
from lstm_jax.run.store.weights import (
    read_arrays,
    read_fitted,
    save_fitted,
    save_params,
    with_fitted,
)
from lstm_jax.run.sweeps.folder import Outcome, SweepFolder


def extract(sweep: str | Path, member: int, out: str | Path | None = None) -> Run:
    """Does what `lstm-jax extract` does. Nothing is trained, and no data is read.

    Args:
        sweep: The folder of a sweep.
        member: A number from the first column of its `results.csv`.
        out: The run folder, which must be new or empty. By default, `member-N` in the sweep's.
    """
    source = SweepFolder(sweep)
    source.require_sweep()
    _find(source, member)
    target = RunFolder(source.path / f"member-{member}" if out is None else out)
    target.require_empty()
    with target.locked() if target.path.exists() else contextlib.nullcontext():
        target.require_empty()
        target.forget_spares()
        with whole_folder(target.path, last=target.config.name) as partial:
            result = write_member(source, member, RunFolder(partial))
    return Run(target.path, result)


def write_member(source: SweepFolder, member: int, target: RunFolder) -> Result:
    """Fills `target`, and returns the member's result."""
    cohort, index, outcome = _find(source, member)
    with imported_only():
        config, result = load_config(outcome["config"]), outcome["result"]
    # All is read first, so that a damaged sweep leaves nothing behind.
    rows = [row for row in cohort.rows() if row.pop("member") == member]
    feature_shape, weights = read_arrays(cohort.params)
    fitted, began = read_fitted(config, cohort), inputs.recorded(cohort)
    resumable = result["status"] != "diverged" and cohort.checkpoints.steps()
    checkpoint = cohort.checkpoints.restore() if resumable else {}

    target.write(target.metrics, as_lines(rows))
    with tensorboard_log(target.tensorboard if config.train.tensorboard else None, 0) as log:
        for row in rows:
            log(row)
    if result["selection"]["step"]:
        save_params(target, {name: array[index] for name, array in weights.items()}, feature_shape)
    if checkpoint:
        own = {
            name: np.asarray(array[index] if name.startswith("state.") else array)
            for name, array in checkpoint.items()
        }
        target.checkpoints.remove(target.checkpoints.steps())
        target.checkpoints.save(result["steps"], own)
    save_fitted(target, with_fitted(config, fitted).task)
    if began:
        target.write_json(target.inputs, began)
    with frames.kept_in(source.path):
        frames.keep(target, outcome["config"])
    write_result(target, config, result)
    # Last, since it is what makes a folder a run.
    target.write(target.config, format_document(outcome["config"]))
    return result


def _find(source: SweepFolder, member: int) -> tuple[RunFolder, int, Outcome]:
    for cohort, outcomes in source.finished_cohorts():
        for index, outcome in enumerate(outcomes):
            if outcome["member"] == member:
                return cohort, index, outcome
    raise RunError(f"{source.path} has no finished member {member}; see {source.results}")
