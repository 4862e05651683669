"""What a recommender returns: flat columns in the caller's own ids."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np


class _Columns:
    _names: ClassVar[tuple[str, ...]]

    def __len__(self) -> int:
        return len(getattr(self, self._names[0]))

    def to_dict(self) -> dict[str, np.ndarray]:
        """The columns, by name."""
        return {name: getattr(self, name) for name in self._names}

    def _to_frame(self, library: str) -> Any:
        import narwhals

        columns = self.to_dict()
        # An empty column of objects would lose its type.
        typed = {
            k: v.astype(str) if v.dtype == object and not v.size else v for k, v in columns.items()
        }
        return narwhals.from_dict(typed, backend=library).to_native()  # type: ignore[arg-type]

    def to_pandas(self) -> Any:
        return self._to_frame("pandas")

    def to_polars(self) -> Any:
        return self._to_frame("polars")

    def to_arrow(self) -> Any:
        return self._to_frame("pyarrow")


@dataclass(eq=False, slots=True)
class Recommendations(_Columns):
    """One entry for each user and rank, from rank 1; `rating` is the predicted rating.

    `unknown_users` got the general list. `unknown_items` were named in the call and ignored.
    """

    _names = ("user", "item", "rank", "rating")

    user: np.ndarray
    item: np.ndarray
    rank: np.ndarray
    rating: np.ndarray
    unknown_users: list
    unknown_items: list


@dataclass(eq=False, slots=True)
class SimilarItems(_Columns):
    """Items from the most similar down; `similarity` lies between -1 and 1."""

    _names = ("item", "rank", "similarity")

    item: np.ndarray
    rank: np.ndarray
    similarity: np.ndarray
    unknown_items: list


class Factors(NamedTuple):
    """One side of the rating model, in rating units: a row of `factors` and a bias for each id.

    Before clipping, a prediction is `mean_` plus the two biases plus the factors' dot product.
    """

    ids: np.ndarray
    factors: np.ndarray
    biases: np.ndarray
