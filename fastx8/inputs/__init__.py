"""What a column means, and the checked containers that models learn from."""

from fastx8.inputs.arrow import as_cells, as_text, from_numpy, is_string, matches, to_mask, to_numpy
from fastx8.inputs.by_user import ByUser
from fastx8.inputs.catalogues import item_column, read_item_ids, title_column
from fastx8.inputs.cells import (
    DECIMAL_COMMA,
    FLOAT,
    GAPS,
    as_written,
    leading_numbers,
    read_ids,
    read_labels,
    read_numbers,
    read_strict_ids,
    refuse_totals,
)
from fastx8.inputs.columns import Column, Columns, MissingColumnError, as_columns
from fastx8.inputs.events import Events, as_counts, find_event_roles, merge_repeats
from fastx8.inputs.ids import MAX_IDS, IdIndex, Keys, as_ids, encode
from fastx8.inputs.interactions import Interactions, find_roles, read_interactions, split_pairs
from fastx8.inputs.item_features import ItemFeatures, as_item_features
from fastx8.inputs.names import is_known, named, plain, usual_column
from fastx8.inputs.rating_values import MAX_MAGNITUDE, as_values, check_missing, matrix_entries
from fastx8.inputs.ratings import Ratings, check_ratings
from fastx8.inputs.schema import Schema, as_list, decide_schema
from fastx8.inputs.table import Table
from fastx8.inputs.times import (
    CLOCK,
    DATE,
    Times,
    holds_times,
    is_time,
    parse_times,
)
from fastx8.inputs.to_table import as_metrics, as_table, find_schema

__all__ = [
    "CLOCK",
    "DATE",
    "DECIMAL_COMMA",
    "FLOAT",
    "GAPS",
    "MAX_IDS",
    "MAX_MAGNITUDE",
    "ByUser",
    "Column",
    "Columns",
    "Events",
    "IdIndex",
    "Interactions",
    "ItemFeatures",
    "Keys",
    "MissingColumnError",
    "Ratings",
    "Schema",
    "Table",
    "Times",
    "as_cells",
    "as_columns",
    "as_counts",
    "as_ids",
    "as_item_features",
    "as_list",
    "as_metrics",
    "as_table",
    "as_text",
    "as_values",
    "as_written",
    "check_missing",
    "check_ratings",
    "decide_schema",
    "encode",
    "find_event_roles",
    "find_roles",
    "find_schema",
    "from_numpy",
    "holds_times",
    "is_known",
    "is_string",
    "is_time",
    "item_column",
    "leading_numbers",
    "matches",
    "matrix_entries",
    "merge_repeats",
    "named",
    "parse_times",
    "plain",
    "read_ids",
    "read_interactions",
    "read_item_ids",
    "read_labels",
    "read_numbers",
    "read_strict_ids",
    "refuse_totals",
    "split_pairs",
    "title_column",
    "to_mask",
    "to_numpy",
    "usual_column",
]
