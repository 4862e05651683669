"""What a recommender returns: flat columns in the caller's own ids."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from fastx8._base.tabular import Tabular


class _Result(Tabular):
    _names: ClassVar[tuple[str, ...]]

    def __len__(self) -> int:
        return len(next(iter(self.to_dict().values())))

    def to_dict(self) -> dict[str, np.ndarray]:
        """Give the columns that are not None, as NumPy arrays.

        Returns
        -------
        dict of str to ndarray
        """
        return {name: column for name in self._names if (column := getattr(self, name)) is not None}


@dataclass(eq=False, slots=True)
class Recommendations(_Result):
    """One entry for each user and rank.

    Attributes
    ----------
    user, item, rank : ndarray of shape (n_entries,)
        Ranks count from 1.
    rating : ndarray or None
        The predicted rating; None for a model of events.
    score : ndarray
        What ordered the list. Scores compare within one user's list.
    because_of : ndarray of objects, or None
        If asked for: the item of the user's history that adds most to the score, or None.
    unknown_users : list
        Those who got the general list.
    unknown_items : list
        Those that were named in the call and ignored.
    """

    _names = ("user", "item", "rank", "rating", "score", "because_of")

    user: np.ndarray
    item: np.ndarray
    rank: np.ndarray
    rating: np.ndarray | None
    score: np.ndarray
    because_of: np.ndarray | None
    unknown_users: list
    unknown_items: list


@dataclass(eq=False, slots=True)
class SimilarItems(_Result):
    """Items from the most similar down.

    Attributes
    ----------
    source : ndarray or None
        If several items were given: the one that each entry is similar to.
    item, rank, similarity : ndarray of shape (n_entries,)
        Similarity lies between -1 and 1.
    unknown_items : list
        Those that were named in the options and ignored.
    """

    _names = ("source", "item", "rank", "similarity")

    source: np.ndarray | None
    item: np.ndarray
    rank: np.ndarray
    similarity: np.ndarray
    unknown_items: list


@dataclass(eq=False, slots=True)
class LikelyUsers(_Result):
    """Users from the likeliest down.

    Attributes
    ----------
    user, rank, score : ndarray of shape (n_users,)
        The score is the one that the item has in that user's list.
    """

    _names = ("user", "rank", "score")

    user: np.ndarray
    rank: np.ndarray
    score: np.ndarray


@dataclass(eq=False, slots=True)
class Reasons(_Result):
    """The parts of one score, from the largest down.

    Attributes
    ----------
    signal : ndarray of str
        The name of the part's weight in `Recommender.weights_`.
    item : ndarray of objects
        The item of the user's history that it comes from, or None, as for popularity.
    contribution : ndarray
        These add up to the score.
    """

    _names = ("signal", "item", "contribution")

    signal: np.ndarray
    item: np.ndarray
    contribution: np.ndarray


class Factors(NamedTuple):
    """One side of the rating model, in rating units: a row of `factors` and a bias for each id.

    Before clipping, a prediction is `mean_` plus the two biases plus the factors' dot product.
    """

    ids: np.ndarray
    factors: np.ndarray
    biases: np.ndarray


class IndexVectors(NamedTuple):
    """A float32 row of `vectors` for each id. A user's times an item's is most of its score."""

    ids: np.ndarray
    vectors: np.ndarray
