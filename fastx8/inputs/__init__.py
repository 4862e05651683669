"""What a column means, and the checked containers that models learn from."""

from fastx8.inputs.ids import IdIndex
from fastx8.inputs.ratings import Ratings, check_ratings

__all__ = ["IdIndex", "Ratings", "check_ratings"]
