"""Adding values, seeds or trials to a sweep, whose members stay as they are."""

import contextlib
import dataclasses
import importlib
import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lstm_jax.run.comparison.reading import read_entries
from lstm_jax.run.config.sections import ConfigSource, read_config
from lstm_jax.run.engine.store import Store
from lstm_jax.run.errors import RunError
from lstm_jax.run.store.documents import Tree, dotted, read_document
from lstm_jax.run.store.frames import leaves
from lstm_jax.run.sweeps import best_run
from lstm_jax.run.sweeps.axes import Axis, read_axis, written_axes
from lstm_jax.run.sweeps.folder import LABELLED, OBJECTS, SweepFolder
from lstm_jax.run.sweeps.space import Space, checked, read_space
from lstm_jax.run.sweeps.stages import as_record, earlier_records, from_record, identity, is_within

_LISTS = ("grid", "choice")


class Saved(NamedTuple):
    """The sweep that is to be extended."""

    folder: SweepFolder
    space: Space

    @classmethod
    def read(cls, store: Store[Any], format_: int, of_function: bool) -> "Saved":
        folder: Any = store.folder
        store.do(SweepFolder.require_sweep)
        space = read_space(store.do(lambda own: read_document(own.space)), {"format": format_})
        if (OBJECTS in space.base) != of_function:
            how = "config" if of_function else "function, which only lj.sweep(function) has"
            raise RunError(f"cannot extend {folder.path}: it is a sweep of a {how}")
        return cls(folder, space)

    def completing(self, source: ConfigSource, overrides: Mapping[str, Any]) -> Tree:
        """A config with the saved axes and search, wherever it has none of its own."""
        for key, axis in self.space.drawn.items():
            if isinstance(overrides.get(f"sweep.{key}", overrides.get(key)), list | tuple):
                raise self.refusal(f"sweep.{key} was drawn by {axis.kind}, and must stay so")
        tree, saved = read_config(source), self.space.tree()
        search = tree.get("search") or {}
        return tree | {
            "sweep": saved["sweep"] | written_axes(tree.get("sweep") or {}),
            "search": saved["search"] | search if isinstance(search, dict) else search,
        }

    def differs_from(self, space: Space) -> bool:
        return as_record(space) != as_record(self.space)

    def recognising(self, tree: Tree) -> Tree:
        """What the folder should hold, given the `tree` of its old members, built anew."""
        return self.space.tree() | {key: tree[key] for key in tree if key == OBJECTS}

    def require_objects(self, labelled: Mapping[str, list[str]]) -> None:
        """Raises `RunError` unless a function's axes have again the values that no file holds."""
        objects = self.space.base[OBJECTS]
        for key, before in (objects.get(LABELLED, {}) if isinstance(objects, dict) else {}).items():
            if not set(before) <= set(labelled.get(key, ())):
                raise self.refusal(f"give the whole axis {key}, since {before} stand for objects")

    @contextlib.contextmanager
    def refusing(self) -> Iterator[None]:
        """A block in which what would refuse a resume refuses the extension."""
        try:
            yield
        except RunError as error:
            reason = str(error).removeprefix(f"cannot resume {self.folder.path}: ")
            reason = reason.removeprefix(f"{OBJECTS}.").partition("; only search.wave")[0]
            raise self.refusal(f"{reason}, so old and new members would not compare") from error

    def refusal(self, reason: str) -> RunError:
        return RunError(f"cannot extend {self.folder.path}: {reason}")


def located(config: Any, out: str | Path | None) -> tuple[Any, str | Path | None]:
    """The config and the folder of a sweep to go on with, if `config` names either."""
    if not isinstance(config, str | Path):
        return config, out
    given = Path(config)
    folder = SweepFolder(given.parent if given.name == "sweep.yaml" else given)
    is_meant = out is None or Path(out).resolve() == folder.path.resolve()
    return (folder.space, folder.path) if is_meant and folder.has_begun() else (config, out)


def modules_named(tree: Any) -> set[str]:
    """Those of any `package.module:Class` in it."""
    texts = (leaf for leaf in leaves(tree) if isinstance(leaf, str))
    return {found[1] for text in texts if (found := re.fullmatch(r"(\w[\w.]*):[\w.]+", text))}


def import_named(tree: Any) -> None:
    """For what the user wrote, before it is mixed with a folder's names, which import nothing."""
    for module in modules_named(tree):
        with contextlib.suppress(ImportError, SyntaxError):  # Its member's config says so.
            importlib.import_module(module)


def stages_of(
    given: Space, store: Store[Any], saved: Saved | None, defaults: Mapping[str, Any]
) -> list[Space]:
    """The spaces that the sweep has had, ending with the one that it is to have.

    Args:
        defaults: Of a function's arguments, which its old members had for any new axis.
    """
    folder: Any = store.folder
    latest = given._replace(axes=saved.space.axes, search=saved.space.search) if saved else given
    stages = [from_record(own, latest, folder) for own in store.do(earlier_records) or ()]
    if saved is None:
        if stages and not all(is_within(stage, given) for stage in stages):
            raise RunError(
                f"cannot resume {folder.path}: it was extended, and has other axes; give it those "
                f"in {folder.space}, or --extend"
            )
        return [*stages, _as_spelt(given, stages[-1])] if stages else [given]
    _require_same_settings(saved, given)
    added = {
        key: read_axis(key, [_implied(saved, store, key, given.axes[key], defaults)])
        for key in given.axes
        if key not in latest.axes
    }
    base = {key: value for key, value in saved.space.base.items() if key != OBJECTS}
    search = dataclasses.replace(latest.search, wave=given.search.wave)
    stages = [
        stage._replace(axes=_in_order(stage.axes | added), base=base)
        for stage in (*stages, latest._replace(search=search))
    ]
    whole = _extended(saved, stages[-1], given)
    return stages if as_record(whole) == as_record(stages[-1]) and not added else [*stages, whole]


def record(store: Store[Any], stages: Sequence[Space], tree: Tree) -> None:
    """Makes the extension the folder's. A kill halfway leaves a stage that adds nothing."""
    store.do(best_run.remember)
    store.do(lambda own: own.write_json(own.stages, list(map(as_record, stages[:-1]))))
    store.mark(tree)
    store.do(lambda own: best_run.retire(own, own.results))  # It says that the sweep has finished.


def _extended(saved: Saved, old: Space, given: Space) -> Space:
    for key, axis in given.axes.items():
        if (was := old.axes[key].kind) != axis.kind and not {was, axis.kind} <= {*_LISTS}:
            how = "a list" if was == "grid" else f"drawn by {was}"
            raise saved.refusal(f"sweep.{key} was {how}, and must stay so")
    whole = _joined(old, given)
    changed = [key for key, axis in whole.axes.items() if axis != old.axes[key]]
    more = whole.trials > old.trials
    if old.search.halving and not old.adapts and (changed or more):
        raise saved.refusal(
            "search.halving dropped members by who else ran, so new ones would not meet the same "
            "test; sweep all the values in another --out"
        )
    for key in changed:
        if old.adapts and (old.evolves or not old.axes[key].drawn):
            raise saved.refusal(
                f"its search chose each trial by the values that sweep.{key} had; raise "
                "search.trials, or sweep all the values in another --out"
            )
        if old.axes[key].drawn and not more:
            raise saved.refusal(
                f"to draw from more of sweep.{key}, raise search.trials above {old.trials}"
            )
    return checked(whole)


def _joined(old: Space, new: Space) -> Space:
    axes = {key: _union(axis, new.axes.get(key, axis)) for key, axis in old.axes.items()}
    trials = new.search.trials if (new.search.trials or 0) > old.trials else old.search.trials
    return old._replace(axes=axes, search=dataclasses.replace(old.search, trials=trials))


def _as_spelt(space: Space, earlier: Space) -> Space:
    """A function's whole numbers become floats beside a float, but not those of old members."""

    def spelt(key: str, axis: Axis) -> Axis:
        before = {identity(value): value for value in earlier.axes[key].values}
        return Axis(axis.kind, [before.get(identity(value), value) for value in axis.values])

    return space._replace(axes={key: spelt(key, axis) for key, axis in space.axes.items()})


def _union(old: Axis, new: Axis) -> Axis:
    """In the order of the whole list if that was given. Numbers that were in order stay so."""
    if old.kind not in (*_LISTS, "evolve"):
        return Axis(old.kind, [min(old.values + new.values), max(old.values + new.values)])
    before, given = ({identity(value): value for value in own.values} for own in (old, new))
    if given.keys() <= before.keys():
        return old
    # An old value keeps its spelling, since a whole number is compiled apart from a float.
    if given.keys() >= before.keys():
        return Axis(old.kind, list((given | before).values()))
    values = list((before | given | before).values())
    if all(type(value) in (int, float) for value in values):
        for falling in (False, True):
            if old.values == sorted(old.values, reverse=falling):
                return Axis(old.kind, sorted(values, reverse=falling))
    return Axis(old.kind, values)


def _in_order(axes: dict[str, Axis]) -> dict[str, Axis]:
    """As `sweep.yaml` will read back."""
    depth = {key: sum(key.startswith(f"{other}.") for other in axes) for key in axes}
    return {key: axes[key] for key in sorted(axes, key=depth.__getitem__)}


def _implied(
    saved: Saved, store: Store[Any], key: str, axis: Axis, defaults: Mapping[str, Any]
) -> Any:
    """The one value that the old members had for what is now to be an axis."""

    def of_members(folder: SweepFolder) -> list[Any]:
        if not folder.results.exists():
            raise saved.refusal(f"let it finish with --resume before it gains sweep.{key}")
        return [entry.value(key) for entry in read_entries(folder.path)[0]]

    if axis.drawn:
        raise saved.refusal(f"{key} was not drawn, so give it a list of values")
    values = [defaults[key]] if key in defaults else store.do(of_members)
    holds_an_axis = any(other.startswith(f"{key}.") for other in saved.space.axes)
    is_plain = isinstance(values[0], str | int | float | list | dict | None)
    if holds_an_axis or not is_plain or len(set(map(identity, values))) > 1:
        raise saved.refusal(f"its members have no one value of {key} for an axis to begin with")
    written: Any = saved.space.base
    for name in key.split("."):
        written = written.get(name) if isinstance(written, dict) else None
    # A section goes as it was written, without its defaults, so that the user's list can repeat it.
    is_meant = isinstance(written, dict) and not any(
        key.startswith(f"{other}.") for other in saved.space.axes
    )
    return written if is_meant and not saved.space.cases else values[0]


def _require_same_settings(saved: Saved, given: Space) -> None:
    def fixed(space: Space) -> Tree:
        cases = {
            k: {n: own.get(n) for n in saved.space.cases.get(k, ())}
            for k, own in space.cases.items()
        }
        flat = dotted(space.tree() | {"sweep": {}, "cases": cases, OBJECTS: {}})
        free = ("search.trials", "search.wave", *given.axes)
        return {k: v for k, v in flat.items() if not any(f"{k}.".startswith(f"{f}.") for f in free)}

    before, now = fixed(saved.space), fixed(given)
    for key in before | now:
        if before.get(key) != now.get(key):
            was, own = (reprlib.repr(o[key]) if key in o else "not set" for o in (before, now))
            listed = key.partition(".")[0] not in ("search", "cases") and key in now
            raise saved.refusal(
                f"{key} was {was} and is now {own}, so old and new members would not compare"
                + f". To try both, write 'sweep.{key}=[...]'" * listed
            )
