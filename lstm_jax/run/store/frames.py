"""DataFrames in place of files. Each becomes a Parquet file, which its run keeps.

The file is named after its content, so a config that names it means the same table anywhere.
"""

import contextlib
import hashlib
import io
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from lstm_jax.data.location import find_data, found_first
from lstm_jax.data.table.labels import folded
from lstm_jax.run.config.documents import Tree, dotted
from lstm_jax.run.config.sections import ConfigSource, read_config
from lstm_jax.run.errors import RunError, blame
from lstm_jax.run.store.files import write_files
from lstm_jax.run.store.folder import RunFolder

Frame = pd.DataFrame | pd.Series
_NAME = re.compile(r"frame-[0-9a-f]{10}\.parquet")


def is_stored(name: object) -> bool:
    """Whether a setting names the file of a DataFrame."""
    return isinstance(name, str) and _NAME.fullmatch(name) is not None


def kept_in(*folders: Path) -> contextlib.AbstractContextManager[None]:
    """A block that finds the frames of these runs, and of any run that they are a part of."""
    around = (place for folder in folders for place in (folder.resolve().parent, folder))
    return found_first([f for place in around for f in place.glob("frame-*") if is_stored(f.name)])


def keep(folder: RunFolder, tree: Tree) -> None:
    """Copies into the folder each frame that the config `tree` names, and that it lacks."""
    for name in filter(is_stored, _leaves(tree)):
        if not (folder.path / name).exists():
            with blame("task"):
                folder.write(folder.path / name, find_data(name).read_bytes())


@contextlib.contextmanager
def stored(frame: Frame, time: object) -> Iterator[Path]:
    """A temporary file with the frame. Dates in an index without a name become column `time`."""
    with tempfile.TemporaryDirectory() as temporary:
        with blame("the DataFrame"):
            table = _flat(frame, time)
        content = io.BytesIO()
        table.to_parquet(content, index=False)
        # Of the values, since the bytes differ between versions of Arrow.
        digest = hashlib.sha256(repr(list(table)).encode())
        digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
        path = Path(temporary, f"frame-{digest.hexdigest()[:10]}.parquet")
        write_files({path: content.getvalue()})
        try:
            with found_first([path]):
                yield path
        except RunError as error:
            error.args = (in_users_terms(str(error), path),)
            raise


def in_users_terms(message: str, path: Path) -> str:
    """Without the name of a file that the user has never seen."""
    for name in (str(path), path.name, repr(path.stem)):
        message = message.replace(name, "the DataFrame")
    return message


@contextlib.contextmanager
def as_files(
    source: ConfigSource, overrides: Mapping[str, Any] | None, out: str | Path | None
) -> Iterator[tuple[ConfigSource, Mapping[str, Any]]]:
    """The config and its overrides with a name for each frame, in a block that finds them."""
    overrides = overrides or {}
    homes = [] if isinstance(source, Mapping) else [Path(source).parent]
    with contextlib.ExitStack() as stack:
        stack.enter_context(kept_in(*homes, *([] if out is None else [Path(out)])))

        def named(value: Any, key: str) -> Any:
            if isinstance(value, Frame) and key.endswith("path"):
                pinned = {k: v for k, v in overrides.items() if not k.startswith("sweep.")}
                section = key.removeprefix(".").removeprefix("sweep.").rpartition(".")[0]
                time = dotted(read_config(source, pinned)).get(f"{section}.time")
                return stack.enter_context(stored(value, time)).name
            if not any(isinstance(leaf, Frame) for leaf in _leaves(value)):
                return value
            if isinstance(value, Mapping):
                return {name: named(inner, f"{key}.{name}") for name, inner in value.items()}
            return value if isinstance(value, Frame) else [named(inner, key) for inner in value]

        yield named(source, ""), named(overrides, "")


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(inner)
    else:
        yield value


def _flat(frame: Frame, time: object) -> pd.DataFrame:
    """With the index among its columns, and only types that the table reader takes."""
    table = frame.to_frame() if isinstance(frame, pd.Series) else frame
    if table.columns.nlevels > 1:
        raise ValueError("its columns have several levels; give each a single name")
    if table.empty:
        raise ValueError("it is empty")
    columns = {str(name): column.reset_index(drop=True) for name, column in table.items()}
    if len(columns) < table.shape[1]:
        names = table.columns.astype(str)
        raise ValueError(f"it has two columns named {names[names.duplicated()][0]!r}")
    for level, name in enumerate(table.index.names):
        values = table.index.get_level_values(level)
        if name is None and values.inferred_type.startswith(("date", "period")):
            name = next(_leaves(time or "time"))
        if name is not None and folded(str(name)) not in map(folded, columns):
            columns[str(name)] = pd.Series(values)
    return pd.DataFrame({name: _plain(column) for name, column in columns.items()})


def _plain(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(column.to_numpy())
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    column = column.infer_objects()
    if column.dtype.kind in "iufM":
        return column
    return column.astype(object).map(str, na_action="ignore").astype("string")
