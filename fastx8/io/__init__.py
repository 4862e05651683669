"""Files in and out."""

from fastx8.inputs import MissingColumnError, Table
from fastx8.io.events import read_events
from fastx8.io.files import open_file, starts_lines
from fastx8.io.formats import open_columns
from fastx8.io.items import read_item_features, read_items
from fastx8.io.models import load
from fastx8.io.options import FileOptions
from fastx8.io.ratings import read_ratings
from fastx8.io.streams import LineParser
from fastx8.io.table import read_labels, read_table, table_in
from fastx8.io.writing import write_batches

__all__ = [
    "FileOptions",
    "LineParser",
    "MissingColumnError",
    "Table",
    "load",
    "open_columns",
    "open_file",
    "read_events",
    "read_item_features",
    "read_items",
    "read_labels",
    "read_ratings",
    "read_table",
    "starts_lines",
    "table_in",
    "write_batches",
]
