"""What a column means, and the checked containers that models learn from."""

from fastx8.inputs.columns import split_pairs
from fastx8.inputs.ids import MAX_IDS, IdIndex, Keys, as_ids, encode
from fastx8.inputs.rating_values import MAX_MAGNITUDE, as_timestamps, as_values
from fastx8.inputs.ratings import Ratings, check_ratings

__all__ = [
    "MAX_IDS",
    "MAX_MAGNITUDE",
    "IdIndex",
    "Keys",
    "Ratings",
    "as_ids",
    "as_timestamps",
    "as_values",
    "check_ratings",
    "encode",
    "split_pairs",
]
