"""What a recommender returns: flat columns in the caller's own ids."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from fastx8._base.tabular import Tabular


class _Columns(Tabular):
    _names: ClassVar[tuple[str, ...]]

    def __len__(self) -> int:
        return len(getattr(self, self._names[0]))

    def to_dict(self) -> dict[str, np.ndarray]:
        """The columns, by name."""
        return {name: getattr(self, name) for name in self._names}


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
