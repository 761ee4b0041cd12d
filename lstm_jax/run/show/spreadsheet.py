"""CSV files that a spreadsheet can open without running anything."""

import csv
import io
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@")
_SIGNED_NUMBER = re.compile(r"[-+][0-9.]+")


def rows_as_csv(rows: Iterable[Iterable[str | float]]) -> str:
    """Text that would be taken for a formula gets an apostrophe before it."""
    content = io.StringIO()
    # With all text quoted, a spreadsheet that splits at semicolons cannot split inside it.
    writer = csv.writer(content, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(_cell, row) for row in rows)
    return content.getvalue()


def table_as_csv(table: "pd.DataFrame") -> str:
    """With a header, ISO dates, and an empty cell for a missing value."""
    columns = (_values(column) for _, column in table.items())
    return rows_as_csv([table.columns]) + rows_as_csv(zip(*columns, strict=True))


def _values(column: "pd.Series") -> list[Any]:
    spelt = column.astype(str) if column.dtype.kind == "M" else column
    return spelt.astype(object).where(column.notna(), "").tolist()


def _cell(value: str | float) -> str | float:
    if not isinstance(value, str) or _SIGNED_NUMBER.fullmatch(value):
        return value
    return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) else value
