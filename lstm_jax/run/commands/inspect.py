"""`lstm-jax inspect`: the diagnostics of each cell of a run, on one validation sequence."""

from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from lstm_jax import diagnostics
from lstm_jax.core.pairs import is_complex
from lstm_jax.core.types import Params
from lstm_jax.core.watch import Unrolled, watching
from lstm_jax.models import Model
from lstm_jax.models.blocks.convolution import CausalConvolution
from lstm_jax.models.masked_cell import MaskedCell
from lstm_jax.run.config.saved import read_run, with_same_data
from lstm_jax.run.errors import RunError, blame
from lstm_jax.run.show import inspection as plots
from lstm_jax.run.show.inspection import Findings
from lstm_jax.run.show.plots import png
from lstm_jax.run.show.reports import as_files, report_of
from lstm_jax.run.store.files import require_unused, unused, write_files
from lstm_jax.run.store.folder import RunFolder
from lstm_jax.run.store.inputs import recorded
from lstm_jax.unroll import unroll


def inspect(run: str | Path, steps: int, out: Path | None = None) -> Iterator[str]:
    """Writes plots of the first `steps` of the sequence into `out`, and yields lines to print."""
    config, model, params = read_run(run)
    folder = RunFolder(run)
    config = with_same_data(config, folder)
    task, files = config.task, {}
    if task.data and not recorded(folder):
        yield f"note: {run} has no checkpoint left, by which to tell that its data is the same"
    if out is not None:
        require_unused([out / "cell-0-gradient.png"])  # Before the work; the rest after it.
    with blame("task"):
        xs = task.example(config.net(params))[:steps]
    with blame("model"):
        cells = cells_at_work(*model.reader(params, xs))
    if not cells:
        raise RunError(f"the model of {run} has no recurrent cell of lstm_jax's to inspect")
    for index, (name, call) in enumerate(cells):
        title = f"cell {index}: {name}"
        with blame(title):
            findings = _examine(call)
        for kind, draw in {"gradient": plots.gradient, "activity": plots.activity}.items():
            files[f"cell-{index}-{kind}.png"] = png(draw, findings, title)
        yield from (title, *_described(findings))
    if report := report_of(task, config.net(params)):
        files |= as_files(report.files, task)
    out = out or unused(folder.path / "inspection")
    write_files({out / name: content for name, content in files.items()})
    yield f"plots in {out}"


def cells_at_work(model: Model, params: Params, xs: jax.Array) -> list[tuple[str, Unrolled]]:
    """Each recurrent cell of a model by name, with its weights and its inputs for one sequence."""
    with watching() as calls:
        model.apply(params, xs, outputs="last")
    # What a module runs under a transformation of its own is gone when that returns.
    kept = (c for c in calls if not any(isinstance(a, jax.core.Tracer) for a in jax.tree.leaves(c)))
    return [(_name(call), call) for call in kept if _remembers(call)]


def _name(call: Unrolled) -> str:
    cell = call.cell.cell if isinstance(call.cell, MaskedCell) else call.cell
    return type(cell).__name__ + ", backwards" * call.reverse


def _remembers(call: Unrolled) -> bool:
    state = call.cell.initial_state((), jax.tree.leaves(call.xs)[0].shape[1:])
    return bool(jax.tree.leaves(state)) and not isinstance(call.cell, CausalConvolution)


def _examine(call: Unrolled) -> Findings:
    cell, params = call.cell, call.params
    xs = jax.tree.map(lambda leaf: leaf[::-1], call.xs) if call.reverse else call.xs
    flow = diagnostics.gradient_flow(cell, params, xs)
    record = unroll(cell, params, xs, record=True)[1]
    parts = jax.tree.leaves_with_path(record.states)
    states = {jax.tree_util.keystr(path, simple=True) or "h": leaf for path, leaf in parts}
    gates = {name: _by_unit(a) for name, a in record.gates.items() if not is_complex(a)}
    # Candidates such as g are exposed too, and are no gates.
    bounded = {n: a for n, a in gates.items() if n[0] not in "gn" and 0 <= a.min() <= a.max() <= 1}
    return Findings(
        flow=flow,
        memory_times=diagnostics.memory_times(cell, params, xs),
        radii=diagnostics.spectral_radii(cell, params),
        saturation={name: diagnostics.saturation(values) for name, values in bounded.items()},
        activity=dict(_in_real_parts(states | record.gates)),
    )


def _in_real_parts(arrays: dict[str, jax.Array]) -> Iterator[tuple[str, np.ndarray]]:
    for name, values in arrays.items():
        if is_complex(values):
            yield f"Re {name}", _by_unit(values.real)
            yield f"Im {name}", _by_unit(values.imag)
        else:
            yield name, _by_unit(values)


def _by_unit(values: jax.Array) -> np.ndarray:
    """Time by units, of which there are at most as many as a plot can show."""
    flat = values.reshape(len(values), -1)
    return np.asarray(flat[:, :: -(-flat.shape[1] // plots.MAX_UNITS)], np.float32)


def _described(findings: Findings) -> Iterator[str]:
    flow, times = findings.flow, findings.memory_times
    lag = len(flow.output) - 1
    yield (
        f"  gradient at lag {lag}: {flow.output[-1]:.3g} from the output; {flow.memory[-1]:.3g} "
        f"from the memory, and {flow.direct[-1]:.3g} by its direct path alone"
    )
    low, middle, high = np.quantile(times, [0, 0.5, 1], method="nearest")
    yield f"  memory times: {low:.3g} to {high:.3g} steps, median {middle:.3g}"
    if findings.radii.size:
        radii = ", ".join(f"{radius:.3g}" for radius in findings.radii)
        yield f"  spectral radius{' by gate' * (findings.radii.size > 1)}: {radii}"
    for name, (shut, open_) in findings.saturation.items():
        yield f"  gate {name}: shut {shut.mean():.0%} of the time, open {open_.mean():.0%}"
