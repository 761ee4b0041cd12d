"""One member of a sweep, as the run folder that `train` would have written."""

from pathlib import Path

import numpy as np

from lstm_jax.run.config import load_config
from lstm_jax.run.documents import format_document
from lstm_jax.run.errors import RunError
from lstm_jax.run.folder import RunFolder
from lstm_jax.run.loading import read_arrays, save_params
from lstm_jax.run.progress import tensorboard_log
from lstm_jax.run.result import Result
from lstm_jax.run.runner import Run, write_result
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
    with target.locked():
        target.require_empty()
        return Run(target.path, write_member(source, member, target))


def write_member(source: SweepFolder, member: int, target: RunFolder) -> Result:
    """Fills `target`, and returns the member's result."""
    cohort, index, outcome = _find(source, member)
    config, result = load_config(outcome["config"]), outcome["result"]
    rows = [row for row in cohort.rows() if row.pop("member") == member]
    target.write(target.metrics, "")
    target.append_rows(rows)
    with tensorboard_log(target.tensorboard if config.train.tensorboard else None, 0) as log:
        for row in rows:
            log(row)
    if result["selection"]["step"]:
        feature_shape, weights = read_arrays(cohort.params)
        save_params(target, {name: array[index] for name, array in weights.items()}, feature_shape)
    if result["status"] != "diverged":
        own = {
            name: np.asarray(array[index] if name.startswith("state.") else array)
            for name, array in cohort.checkpoints.restore().items()
        }
        target.checkpoints.save(result["steps"], own)
    if cohort.fitted.exists():
        target.write(target.fitted, cohort.fitted.read_bytes())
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
