"""The id and title columns of a table of items."""

import re

from fastx8.inputs.cells import FLOAT, GAPS, read_strict_ids, refuse_totals
from fastx8.inputs.columns import Column, Columns
from fastx8.inputs.ids import Keys
from fastx8.inputs.interactions import find_roles
from fastx8.inputs.names import named, plain
from fastx8.inputs.times import is_time


def item_column(columns: Columns, item: Column | None = None) -> int:
    """The position of the ids: the given column, the usual one, or with no header the first."""
    if item is not None or columns.names is None:
        return columns.positions_of([0 if item is None else item], "item")[0]
    # Beside `id`, a column such as `artist` is a feature.
    ids = named(columns.names, "id ids")
    found = find_roles(columns, {"item": None}, optional=["item"] if ids else []).get("item")
    is_key = found is not None and plain(columns.names[found]).endswith(("id", "item", "movie"))
    return found if found is not None and (is_key or not ids) else ids[0]


def read_item_ids(columns: Columns, position: int) -> Keys:
    """The ids of the rows that are not blank. A row of totals would turn them all into strings."""
    columns.skip_blank_rows()
    refuse_totals(columns, columns.cells(position), pattern="(grand )?totals?:?")
    return read_strict_ids(columns, position)


def title_column(columns: Columns, ids_at: int, title: Column | None = None) -> int | None:
    """The position of the titles: the given column, the usual one, or the first with words."""
    if title is not None or columns.names is not None:
        return find_roles(columns, {"title": title}, optional=["title"]).get("title")
    others = (position for position in range(columns.width) if position != ids_at)
    return next((position for position in others if _holds_words(columns, position)), None)


def _holds_words(columns: Columns, position: int) -> bool:
    """Years, dates and numbers are no titles, though one title may be "1984"."""
    head = [cell for cell in columns.head(position) if cell.lower() not in GAPS]
    words = [cell for cell in head if not re.fullmatch(FLOAT, cell) and not is_time(cell)]
    return 2 * len(words) >= len(head) > 0
