"""The settings that say which tables and columns to read, and the arrays that they become."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lstm_jax.core.settings import Settings
from lstm_jax.core.types import Free
from lstm_jax.data import series as tables
from lstm_jax.data.location import find_data
from lstm_jax.data.released_step import ReleasedStep
from lstm_jax.data.series import Columns, Series
from lstm_jax.data.step import Step
from lstm_jax.data.table import Reading
from lstm_jax.data.table.labels import folded
from lstm_jax.data.table.table import as_tuple
from lstm_jax.data.table.times import WEEKS_IN_DIGITS
from lstm_jax.tasks.real.series import features
from lstm_jax.tasks.real.series.attributes import with_attributes
from lstm_jax.tasks.real.series.splits import PARTS, UNUSED
from lstm_jax.tasks.task import Task

Names = str | tuple[str, ...]


class Join(Settings):
    """A second file, which has some of the columns. Its rows are matched by `id` and any time.

    Attributes:
        path: The file.
        time: Its column of times, or several. With none, it has one row for each series.
        columns: Those to take from it. Another setting must give each its role. With no `time`,
            they are by default the `static` ones.
    """

    path: Free[str]
    time: Free[Names] = ()
    columns: Names = ()


class Roles(NamedTuple):
    """The columns besides the time and the id, by what the model may see of them."""

    targets: tuple[str, ...]
    past: tuple[str, ...]
    known: tuple[str, ...]
    static: tuple[str, ...]
    reference: tuple[str, ...]


class Tabular(Task):
    """Series in tables.

    Attributes:
        read: What a file cannot say about itself, such as its encoding.
        path: A file, or several, each of which is then one series.
        time: The column of times, or several such as a date and an hour.
        target: The column to predict, or several.
        id: The column that tells the series in a file apart.
        static: Columns that describe a series. The first value of each counts.
        reference: For each target, a column of some other model's predictions, to score as well.
        join: A second file, which has some of the columns.
        calendar: Whether the model is told the time of day, week and year.
        uneven: Takes the rows as they come, with the gap as the last input.
    """

    path: Free[Names]
    time: Free[Names]
    target: Names
    id: Free[str | None] = None
    static: Names = ()
    reference: Free[Names] = ()
    join: Free[Join | None] = dataclasses.field(default=None)
    calendar: bool = True
    uneven: bool = False

    read: Free[Reading] = dataclasses.field(default_factory=Reading, kw_only=True)

    fits = keeps_apart = True
    reads_tables = True

    @property
    def timestamps(self) -> Any:
        return None if self.source is None else self.source.times

    @property
    def time_columns(self) -> Any:
        return self.time

    @property
    def roles(self) -> Roles:
        """Subclasses add their covariates."""
        return Roles(as_tuple(self.target), (), (), as_tuple(self.static), as_tuple(self.reference))

    def validate(self) -> None:
        roles = self.roles
        for name in ("path", "time", "target"):
            if not getattr(self, name):
                raise ValueError(f"{name} is empty")
        names = [*as_tuple(self.time), *as_tuple(self.id), *(n for role in roles for n in role)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"the column {twice[0]!r} is named twice; it can have only one role")
        if roles.reference and len(roles.reference) != len(roles.targets):
            raise ValueError("reference needs one column for each target")
        if self.id and len(as_tuple(self.path)) > 1:
            raise ValueError("give either several files or an id, to tell the series apart")
        if self.join and (unused := set(as_tuple(self.join.columns)) - set(names)):
            raise ValueError(f"join.columns has {min(unused)!r}, which no other setting names")
        if self.join and not (self.join.time or self.id):
            raise ValueError("a join with no time matches rows by id, so it needs one")
        if self.join and not self._joinable:
            raise ValueError("join.columns must name the columns to take from its file")

    @property
    def _joinable(self) -> tuple[str, ...]:
        if self.join is None:
            return ()
        return as_tuple(self.join.columns) or (() if self.join.time else self.roles.static)

    def _paths(self, file: Path | None = None) -> list[Path]:
        return [file] if file else [find_data(name) for name in as_tuple(self.path)]

    def _read(self, path: Path, optional: Sequence[str] = ()) -> Series:
        """Without repeats. The columns in `optional` are empty if they are absent."""
        roles, fitted = self.roles, self.fitted.get("columns", {})
        covariates = (*roles.past, *roles.known, *roles.static)
        labels = [name for name in covariates if "labels" in fitted.get(name, {})]
        numbers = [*roles.targets, *roles.reference, *(n for n in covariates if n in fitted)]
        joinable = self._joinable
        reading = self.read
        if self.fitted and self.fitted["steps"][0][1] == "number":
            reading = dataclasses.replace(reading, dates="number")
        elif self.fitted.get("weeks") and not reading.dates:  # The first twelve pass for months.
            reading = dataclasses.replace(reading, dates="weeks")

        def columns(time: Names, wanted: Sequence[str], spare: Sequence[str] = ()) -> Columns:
            kinds = (
                [name for name in wanted if name in numbers and name not in labels],
                [name for name in wanted if name in labels],
                [name for name in wanted if name not in numbers],
            )
            return Columns(as_tuple(time), self.id, *kinds, optional=spare)

        def read(path: Path, columns: Columns) -> Series:
            return tables.without_repeats(tables.read_series(path, columns, reading), path)

        names = [name for role in roles for name in role]
        series = read(path, columns(self.time, names, (*optional, *joinable)))
        absent = [name for name in joinable if name not in series.values]
        if self.join and set(absent) - set(optional):
            second, wanted = find_data(self.join.path), columns(self.join.time, absent)
            if self.join.time:
                series = tables.joined(series, read(second, wanted), by_name=self.id is not None)
            else:
                series = with_attributes(series, second, wanted, reading)
        return series._replace(values=series.values.reindex(columns=names))

    def _fit(
        self, series: Series, training: NDArray[np.bool_], steps: list[Step]
    ) -> dict[str, Any]:
        roles = self.roles
        columns = {
            name: features.fit_column(name, series.values[name][training])
            for name in (*roles.targets, *roles.past, *roles.known, *roles.static)
        }
        finest = min(steps, key=lambda step: step.seconds or 0).seconds
        cycles = features.cycles_in(series.times[training], finest) if self.calendar else []
        files = [] if self.id else series.names
        return {
            "columns": columns,
            "cycles": cycles,
            "files": files,
            "steps": [step.saved for step in steps],
        } | ({"weeks": True} if series.spelling == WEEKS_IN_DIGITS else {})

    def _step(self, series: Series) -> Step:
        """The calendar of one file. After training it is the run's, unless it shows other slots."""
        # A run that is tuned from one of format 1 keeps the steps which that one fitted.
        released = len(self.fitted["steps"][0]) == 2 if self.fitted else self.format_1
        own = ReleasedStep.of(series.times, series.follows) if released else series.step()
        if not self.fitted:
            return own
        steps = [ReleasedStep(*s) if released else Step.restored(s) for s in self.fitted["steps"]]
        known = dict(zip(map(folded, self.fitted["files"]), steps, strict=False))
        step = known.get(
            folded(series.names[0]), next((s for s in steps if s[:2] == own[:2]), steps[0])
        )
        if (own.unit == "number") != (step.unit == "number"):
            raise ValueError("the run's times and the file's are not both dates, or both numbers")
        step = step if released else series.step(step)
        gaps = series.gaps(step)[series.follows]
        if not self.uneven and gaps.size and np.quantile(gaps, 0.25).round() != 1:
            raise ValueError(f"the run has a step of {step}, and this file one of {own}")
        return step

    def _scalers(self, series: Series) -> tuple[np.ndarray, np.ndarray]:
        """The mean and deviation of each series and target."""
        columns, names = self.fitted["columns"], series.names
        if len(self.fitted["files"]) == 1:  # A new file continues the one series.
            names = self.fitted["files"]
        pairs = [features.scalers(names, columns[name]) for name in self.roles.targets]
        mean, deviation = np.stack(pairs, axis=-1)
        return mean, deviation

    def _arrays(self, series: Series, steps: Sequence[Step], parts: np.ndarray) -> dict[str, Any]:
        """What `Windows.gather` reads. There is a step for each file."""
        roles, columns, owners = self.roles, self.fitted["columns"], series.owners
        mean, deviation = self._scalers(series)

        def standardised(names: Sequence[str]) -> np.ndarray:
            values = series.values[list(names)].to_numpy(float)
            return ((values - mean[owners]) / deviation[owners]).astype(np.float32)

        known = [
            features.encoded(series, roles.known, columns),
            features.calendar(series.times, self.fitted["cycles"]),
        ]
        if self.uneven:
            gaps = [series.gaps(step) for step in steps]
            own = gaps[0] if len(steps) == 1 else np.array(gaps)[owners, np.arange(len(owners))]
            known.append(np.log1p(own, dtype=np.float32)[:, None])
        firsts = series.values[list(roles.static)].groupby(owners).first()
        one_row_each = series.take(~series.follows)._replace(values=firsts)
        targets = standardised(roles.targets)
        arrays = {
            "targets": targets,
            "past": features.encoded(series, roles.past, columns),
            "known": np.concatenate(known, axis=1),
            "static": features.encoded(one_row_each, roles.static, columns),
            "owners": owners,
            "parts": parts,
            "variances": variances(targets, parts, owners, len(series.names)),
        }
        return arrays | ({"reference": standardised(roles.reference)} if roles.reference else {})


def variances(targets: np.ndarray, parts: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    """By split, series and target. Where a target is constant, it is that of the training split."""
    every = pd.MultiIndex.from_product([[*PARTS.values(), UNUSED], range(count)])
    groups = pd.DataFrame(targets, dtype=float).groupby([parts, owners])
    own = groups.var(ddof=0).reindex(every).to_numpy()
    return np.where(own > 1e-12, own, 1).astype(np.float32).reshape(UNUSED + 1, count, -1)
