"""A DuckDB connection that stays on this machine, and text that stays text in its SQL."""

import glob
import os
from functools import cache
from pathlib import Path
from typing import Any

_SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,
    "python_enable_replacements": False,
}
# Starting a database takes longer than reading a file of this size.
_SMALL_BYTES = 2**21


def _database(**settings: Any) -> Any:
    import duckdb

    database = duckdb.connect(config=_SETTINGS | settings)
    # DuckDB 2.0 moves a TRY_CAST into the file's scanner, where a bad cell raises.
    if ("type_pushdown",) in database.sql("FROM duckdb_optimizers()").fetchall():
        database.execute("SET disabled_optimizers = 'type_pushdown'")
    return database


@cache
def _shared_database(process: int) -> Any:
    # With no threads of its own, it costs nothing while idle and cannot hang a forked child.
    return _database(threads=1, temp_directory="")


def connect(scratch: Path, n_bytes: float) -> Any:
    """A connection fit for `n_bytes` of data, which spills only into `scratch`."""
    if n_bytes < _SMALL_BYTES:
        connection = _shared_database(os.getpid()).cursor()
    else:
        connection = _database(temp_directory=str(scratch / "spill"))
    connection.execute("SET enable_progress_bar = false")
    return connection


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""').replace("\0", "") + '"'


def file_list(paths: list[Path]) -> str:
    """Exactly these local files: DuckDB would expand a glob and fetch a URL."""
    return "[" + ", ".join(literal(glob.escape(str(path.absolute()))) for path in paths) + "]"
