"""DataFrames in place of files. Each becomes a Parquet file, which its run keeps.

The file is named after its content, so a config that names it means the same table anywhere.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lstm_jax.data.location import find_data, found_first
from lstm_jax.run.errors import RunError, blame
from lstm_jax.run.store.documents import Tree
from lstm_jax.run.store.files import write_files
from lstm_jax.run.store.folder import RunFolder

if TYPE_CHECKING:  # Slow to import, which a run without tables is spared.
    import pandas as pd

_NAME = re.compile(r"frame-[0-9a-f]{10}\.parquet")


def is_frame(value: object) -> bool:
    """Whether it is a DataFrame or a Series."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def is_stored(name: object) -> bool:
    """Whether a setting names the file of a DataFrame."""
    return isinstance(name, str) and _NAME.fullmatch(name) is not None


def kept_in(*folders: Path) -> contextlib.AbstractContextManager[None]:
    """A block that finds the frames of these runs, and of any run that they are a part of."""
    around = (place for folder in folders for place in (folder.resolve().parent, folder))
    return found_first([f for place in around for f in place.glob("frame-*") if is_stored(f.name)])


def keep(folder: RunFolder, tree: Tree) -> None:
    """Copies into the folder each frame that the config `tree` names, and that it lacks."""
    for name in filter(is_stored, leaves(tree)):
        if not (folder.path / name).exists():
            with blame("task"):
                folder.write(folder.path / name, find_data(name).read_bytes())


@contextlib.contextmanager
def stored(frame: pd.DataFrame | pd.Series, time: object) -> Iterator[Path]:
    """A temporary file with the frame. Dates in an index without a name become column `time`."""
    import pandas as pd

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


def leaves(value: Any) -> Iterator[Any]:
    """The single values in mappings and lists."""
    if isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from leaves(inner)
    else:
        yield value


def _flat(frame: pd.DataFrame | pd.Series, time: object) -> pd.DataFrame:
    """With the index among its columns, and only types that the table reader takes."""
    import pandas as pd

    from lstm_jax.data.table.labels import folded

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
            name = next(leaves(time or "time"))
        if name is not None and folded(str(name)) not in map(folded, columns):
            columns[str(name)] = pd.Series(values)
    return pd.DataFrame({name: _plain(column) for name, column in columns.items()})


def _plain(column: pd.Series) -> pd.Series:
    import pandas as pd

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
