"""The users who are likeliest to pick an item."""

import numpy as np

from fastx8._kernels.signals.candidates import score_candidates
from fastx8.recommend.factors import USERS
from fastx8.recommend.model import Model
from fastx8.recommend.results import LikelyUsers

_BATCH_USERS = 2**13


def likeliest_users(model: Model, item: int, n: int, include_rated: bool) -> LikelyUsers:
    """Score the item for everyone. Ties go by user order."""
    blend, ids = model.ranking.blend, model.indexes[USERS].ids
    catalogue, scores = blend.catalogue_of(np.array([item])), np.empty(ids.size)
    for first in range(0, ids.size, _BATCH_USERS):
        codes = np.arange(first, min(first + _BATCH_USERS, ids.size), dtype=np.int32)
        queries = model.queries(codes)
        each = np.arange(codes.size + 1), np.full(codes.size, item, np.int32)
        scores[codes] = score_candidates(catalogue, blend.parts, queries, *each)
        if not include_rated:
            entries = np.flatnonzero(queries.history == item)
            scores[codes[queries.offsets.searchsorted(entries, "right") - 1]] = -np.inf
    best = np.argsort(-scores, kind="stable")[:n]
    best = best[np.isfinite(scores[best])]
    return LikelyUsers(ids[best], np.arange(1, best.size + 1, dtype=np.int32), scores[best])
