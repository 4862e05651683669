"""Which library a table comes from."""

from typing import Any


def library_of(table: Any) -> str:
    return type(table).__module__.partition(".")[0]
