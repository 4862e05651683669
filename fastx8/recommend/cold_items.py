"""Predictions for items that have features but no ratings yet.

Such an item gets the vector that its features suggest. That leaves out all that is particular to
it, so each user is also solved once more, against what the features suggest for the items they have
rated. The result says what they make of a description alone.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.recommend.row_solve import RowPrior
from fastx8._kernels.recommend.tables import Embeddings
from fastx8.recommend.factors import ITEMS, USERS, Factorisation
from fastx8.recommend.training_set import TrainingSet

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# As in `unseen`: a rating of an item with c ratings counts c to the minus this power. And a user's
# bias holds as firmly as this many ratings. Both were tuned on ml-latest-small.
_RARITY, _BIAS_RATINGS = 0.25, 5


class ColdItems(NamedTuple):
    origin: np.ndarray  # the vector of an item whose features are all zero
    user_moves: np.ndarray  # added to each user's vector, for an item without ratings

    def place(self, model: Factorisation, counts: np.ndarray, features: "csr_array") -> None:
        """Give the items whose `counts` are zero the vectors that their features suggest."""
        cold, weights = np.flatnonzero(counts == 0), model.priors[ITEMS].feature_weights
        model.sides[ITEMS].vectors[cold] = self.origin + features[cold] @ weights


def by_feature(features: "csr_array") -> SparseRows:
    """A row for each feature: the items that have it, and their values."""
    columns = features.tocsc()
    offsets, items = columns.indptr.astype(np.int64), columns.indices.astype(np.int32)
    return SparseRows.of(offsets, items, columns.data.astype(np.float32))


def fit_cold_items(model: Factorisation, data: TrainingSet, features: "csr_array") -> ColdItems:
    (users, items), counts = model.sides, data.counts[ITEMS]
    weights = counts.clip(1) ** -_RARITY
    weights /= np.average(weights, weights=counts)
    chances = counts * weights / counts.sum()
    # The suggested vectors are centred on the real ones, whose prior means hold the link as well.
    suggested = np.float32(features @ model.priors[ITEMS].feature_weights)
    origin = np.einsum("r,rj->j", chances, items.vectors[:-1] - suggested).astype(np.float32)
    partners = Embeddings(suggested + origin, weights.astype(np.float32))
    precision = np.append(model.priors[USERS].precision[:-1], np.float32(_BIAS_RATINGS))
    ones, moves = np.ones(data.counts[USERS].size, np.float32), users.vectors.copy()
    data.solve(USERS, partners, RowPrior(users.vectors[:-1], precision, ones, ones), moves[:-1])
    moves -= users.vectors
    cold = ColdItems(origin, moves)
    cold.place(model, counts, features)
    return cold
