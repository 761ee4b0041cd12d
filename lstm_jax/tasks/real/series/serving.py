"""One window of a table, from and to the file's units, for an exported model.

It does what `Scalers` and `Windows` do in training, with only those operations that ONNX has.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lstm_jax.core.service import FlatNet, Input, Service, Values
from lstm_jax.data.step import DAY
from lstm_jax.tasks.real.series import carried
from lstm_jax.tasks.real.series.calibration import is_interval
from lstm_jax.tasks.real.series.reader import Roles
from lstm_jax.tasks.real.series.scalers import HARMONICS, Scalers
from lstm_jax.tasks.real.series.windows import FORMAT_1_VARIANCE_FLOOR, Windows

# So many cycles take so many days. With whole numbers, a phase needs no float64.
_CYCLES_IN_DAYS = {"day": (1, 1), "week": (1, 7), "year": (400, 146_097)}


class Served(NamedTuple):
    """In its inputs, a missing value is NaN, and a label or a series is its place in the legend."""

    windows: Windows
    roles: Roles
    fitted: dict[str, Any]

    def service(self) -> Service:
        """Only the batch is free, since the model has learnt to read windows of one length."""
        roles, context = self.roles, self.windows.context
        shapes = {
            "targets": (context, len(roles.targets) * self.windows.shows_targets),
            "past": (context, len(roles.past)),
            "known": (self._rows, len(roles.known)),
            "static": (len(roles.static),),
            "gaps": (self._rows * self.windows.uneven,),
        }
        inputs = {name: Input(("batch", *s), "float32") for name, s in shapes.items() if all(s)}
        for name in ("days", "seconds") if self.fitted["cycles"] else ():
            inputs[name] = Input(("batch", self._rows), "int32")
        inputs |= {"series": Input(("batch",), "int32")} if self._series else {}
        labels = {n: own["labels"] for n, own in self.fitted["columns"].items() if "labels" in own}
        legend = roles._asdict() | {"series": self._series, "labels": labels}
        return Service(inputs, self._run, {name: own for name, own in legend.items() if own})

    def _run(self, xp: Any, net: FlatNet, given: Values) -> Values:
        context, horizon, patch, group, groups, _, shows_targets, *_, levels = self.windows
        scalers = Scalers(self.roles, self.fitted)
        moments = scalers.moments(self._names)[:, :, None]
        mean, deviation = (self._of_series(xp, given, table) for table in moments)
        past = list(self._encoded(xp, given.get("past"), self.roles.past))
        past, known = (
            [_repeated(xp, a, groups) for a in own] for own in (past, self._known(xp, given))
        )
        if shows_targets:
            history = xp.reshape(
                (given["targets"] - mean) / deviation, (-1, context, groups, group)
            )
            history = xp.reshape(xp.permute_dims(history, (0, 2, 1, 3)), (-1, context, group))
            centre, spread = self._normalizers(xp, history)
            seen, history = xp.astype(~xp.isnan(history), xp.float32), _or_zero(xp, history)
            past[:0] = seen * (history - centre) / xp.where(spread > 0, spread, 1.0), seen
        hidden = (xp.concat([a, xp.tile(0 * a[:, :1, :], (1, horizon, 1))], axis=1) for a in past)
        parts = [*hidden, *known]
        width = patch * sum(part.shape[-1] for part in parts)
        steps = xp.reshape(xp.concat(parts, axis=-1), (-1, self._rows // patch, width))

        outputs = net(steps, None, None)[1][:, context // patch :, :]
        outputs = xp.reshape(outputs, (-1, horizon, group, 1 + len(levels)))
        if shows_targets:
            outputs = centre[..., None] + spread[..., None] * outputs
        outputs = xp.reshape(outputs, (-1, groups, horizon, group * (1 + len(levels))))
        shape = (-1, horizon, groups * group, 1 + len(levels))
        outputs = xp.reshape(xp.permute_dims(outputs, (0, 2, 1, 3)), shape)
        outputs = mean[..., None] + deviation[..., None] * outputs
        point, floors = outputs[..., :1], self._floors(xp, given, scalers)[..., None]
        if "signed" in self.fitted:
            point = xp.maximum(point, floors)
        if not levels:
            return {"predictions": point[..., 0]}
        quantiles = xp.sort(outputs[..., 1:], axis=-1)
        if "calibration" in self.fitted:
            unit = _moments(xp, given["targets"])[1] if shows_targets else deviation
            tables = carried.corrections(self.fitted["calibration"], self._names, levels)
            kept, added = (self._of_series(xp, given, table) for table in tables)
            quantiles = xp.sort(
                point + kept * (quantiles - point) + unit[..., None] * added, axis=-1
            )
        quantiles = xp.maximum(quantiles, floors)
        if is_interval(levels):
            low = xp.minimum(quantiles[..., :1], point)
            high = xp.maximum(quantiles[..., -1:], point)
            inner = [quantiles[..., 1:-1]] if len(levels) > 2 else []
            quantiles = xp.concat([low, *inner, high], axis=-1)
        return {"predictions": point[..., 0], "quantiles": quantiles}

    @property
    def _rows(self) -> int:
        return self.windows.context + self.windows.horizon

    @property
    def _series(self) -> list[str]:
        """Those that have scalers of their own."""
        own = (self.fitted["columns"][name].get("series", {}) for name in self.roles.targets)
        return list(dict.fromkeys(name for scalers in own for name in scalers.get("names", ())))

    @property
    def _names(self) -> list[str]:
        """Those in the legend, and last the run's only series or else any that is new."""
        files = self.fitted["files"]
        return [*self._series, files[0] if len(files) == 1 else ""]

    def _of_series(self, xp: Any, given: Values, table: np.ndarray) -> Any:
        """Each window's row of a table that has one for each of `_names`."""
        rows = xp.asarray(table.astype(np.float32))
        if not self._series:
            return rows
        which = _one_hot(xp, given["series"][:, None], len(self._series))
        which = xp.concat([which, 1 - xp.sum(which, axis=1, keepdims=True)], axis=1)
        return xp.reshape(which @ xp.reshape(rows, (len(table), -1)), (-1, *table.shape[1:]))

    def _floors(self, xp: Any, given: Values, scalers: Scalers) -> Any:
        """Zero for a target that was negative neither in training nor in this context."""
        trained = scalers.signed(self._names, self.windows.shows_targets)
        if not self.windows.shows_targets:
            return xp.asarray(np.where(trained[:1, None], -np.inf, 0).astype(np.float32))
        negatives = xp.sum(xp.astype(given["targets"] < 0, xp.float32), axis=1, keepdims=True)
        signed = negatives + self._of_series(xp, given, trained[:, None])
        return xp.where(signed > 0, -np.inf, signed)

    def _known(self, xp: Any, given: Values) -> Iterator[Any]:
        if self.roles.static:
            static = self._encoded(xp, given["static"][:, None, :], self.roles.static)
            yield from (xp.tile(part, (1, self._rows, 1)) for part in static)
        yield from self._encoded(xp, given.get("known"), self.roles.known)
        for name in self.fitted["cycles"]:
            cycles, days = _CYCLES_IN_DAYS[name]
            whole = xp.astype((given["days"] * cycles) % days, xp.float32)
            phase = (whole + xp.astype(given["seconds"], xp.float32) * (cycles / DAY)) / days
            for harmonic in range(HARMONICS[name]):
                angle = 2 * np.pi * (harmonic + 1) * phase
                yield xp.stack([xp.sin(angle), xp.cos(angle)], axis=-1)
        if self.windows.uneven:
            yield xp.log(1 + given["gaps"])[..., None]

    def _encoded(self, xp: Any, values: Any, names: Sequence[str]) -> Iterator[Any]:
        for index, name in enumerate(names):
            own, column = values[..., index : index + 1], self.fitted["columns"][name]
            if "labels" in column:
                yield _one_hot(xp, own, len(column["labels"]))
            else:
                yield _or_zero(xp, (own - column["mean"]) / column["deviation"])
                yield xp.astype(xp.isnan(own), xp.float32)

    def _normalizers(self, xp: Any, history: Any) -> tuple[Any, Any]:
        (mean, spread), last = _moments(xp, history), _last(xp, history)
        normalize, ones = self.windows.normalize, 0 * mean + 1
        if not self.fitted.get("scale_free"):
            floored = xp.sqrt(spread * spread + FORMAT_1_VARIANCE_FLOOR)
            spread = floored if normalize == "mean" else ones
        return {"mean": mean, "last": last, "none": 0 * ones}[normalize], spread


def _moments(xp: Any, history: Any) -> tuple[Any, Any]:
    """The mean and deviation over time of what is not NaN. Of nothing, they are 0 and 1."""

    def mean(values: Any) -> Any:
        count = xp.sum(xp.astype(~xp.isnan(values), xp.float32), axis=1, keepdims=True)
        return xp.sum(_or_zero(xp, values), axis=1, keepdims=True) / count

    last = _last(xp, history)  # Less this, a flat context has no variance even by rounding.
    offset = mean(history - last)
    variance = mean((history - last - offset) * (history - last - offset))
    return last + _or_zero(xp, offset), xp.sqrt(xp.where(xp.isnan(variance), 1.0, variance))


def _last(xp: Any, history: Any) -> Any:
    seen = xp.astype(~xp.isnan(history), xp.float32)
    is_last = xp.cumulative_sum(seen, axis=1) == xp.sum(seen, axis=1, keepdims=True)
    return xp.sum(xp.where(is_last, _or_zero(xp, history), 0.0), axis=1, keepdims=True)


def _one_hot(xp: Any, codes: Any, count: int) -> Any:
    """Along the last axis, which has a size of 1."""
    return xp.astype(xp.astype(codes, xp.float32) == xp.arange(count, dtype=xp.float32), xp.float32)


def _or_zero(xp: Any, values: Any) -> Any:
    return xp.where(xp.isnan(values), 0.0, values)


def _repeated(xp: Any, part: Any, groups: int) -> Any:
    """Each row, once for each group of targets."""
    return xp.reshape(xp.tile(part, (1, groups, 1)), (-1, *part.shape[1:]))
