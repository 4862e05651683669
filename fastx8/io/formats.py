"""The columns of a file of any format."""

from collections.abc import Iterable

from fastx8._base.lazy import pa
from fastx8.inputs import Column, Columns, as_cells
from fastx8.io.arrays import array_columns, read_arrays
from fastx8.io.delimited import TextColumns
from fastx8.io.files import File
from fastx8.io.json_files import json_columns
from fastx8.io.layout import find_layout
from fastx8.io.parquet import ParquetColumns
from fastx8.io.workbooks import sheet_as_text


def open_columns(file: File, titles: bool = False, wanted: Iterable[Column | None] = ()) -> Columns:
    """`titles` admits lines of an id, a space, and a title with spaces of its own.

    A name among the `wanted` columns shows that there is a header, even in a file with no numbers.
    """
    if any(isinstance(c, str) and not c.isdigit() for c in wanted) and "names" not in file.options:
        file.options.setdefault("header", True)
    columns: Columns
    if file.format == "excel":
        file.content, file.options["separator"] = sheet_as_text(file), ","
    if file.format in ("text", "excel"):
        return TextColumns(file, find_layout(file, titles))
    if file.format == "parquet":
        columns = ParquetColumns(file)
    elif file.format == "json":
        columns = json_columns(file)
    elif file.format == "arrow":
        table = pa.ipc.open_file(file.content).read_all()
        table.validate(full=True)
        columns = Columns(table.column_names, list(map(as_cells, table.columns)), table.num_rows)
    else:
        columns = array_columns(file, read_arrays(file))
    if not columns.n_rows or not columns.width:
        raise file.error("the file holds no rows")
    return file.own(columns)
