"""Taking new ratings into a fitted model by solving only the rows that they touch."""

from dataclasses import replace

import numpy as np

from fastx8._kernels.ratings.grouping import Rows, transpose
from fastx8._kernels.recommend.row_solve import plan_tasks, solve_rows
from fastx8._kernels.recommend.tables import aligned_zeros
from fastx8.ratings import Ratings
from fastx8.recommend.factors import ITEMS, USERS, Factorisation, Scale, Side
from fastx8.recommend.model import Model, codes_of
from fastx8.recommend.relevance import facing, grade, with_shared_terms

# New users and new items may have rated only each other, so one round is not enough.
_ROUNDS = 2
_ONE_TASK = np.array([[0, 1]])
# In standard deviations of the training ratings. Much further, and float32 sums would overflow.
_FARTHEST_RATING = 1e6


def standardise_new(scale: Scale, values: np.ndarray) -> np.ndarray:
    scores = (values.astype(float) - scale.mean) / scale.deviation
    distances = np.abs(scores)
    if distances.max(initial=0) > _FARTHEST_RATING:
        raise ValueError(
            f"got the rating {values[distances.argmax()]:g}, far off the model's scale of "
            f"{scale.low:g} to {scale.high:g}; correct it, or fit again"
        )
    return scores.astype(np.float32)


def fold_in_user(model: Factorisation, row: Rows) -> np.ndarray:
    """(1, W): the table row of someone with these standardised ratings."""
    users, items = model.sides
    means = users.prior_means(row)
    weight = np.array([model.rating_weight], np.float32)
    prior = users.prior(row.offsets[1:], means, weight)
    solve_rows(row, _ONE_TASK, items.table, model.n_factors, prior, means)
    return means


def _widened(
    side: Side, places: np.ndarray, size: int, partner_places: np.ndarray, n_partners: int
) -> Side:
    """The side with its rows moved to `places` among `size`, and the new ones at the prior mean."""
    table = aligned_zeros(size + 1, side.table.shape[1])
    table[:] = side.table[-1]
    table[places] = side.table[:-1]
    link = side.link
    if link.size:
        link = np.zeros((n_partners, link.shape[1]), np.float32)
        link[partner_places] = side.link
    return side._replace(table=table, link=link)


def _refitted(
    model: Factorisation,
    places: list[np.ndarray],
    sizes: list[int],
    touched: list[np.ndarray],
    rows: list[Rows],
) -> Factorisation:
    k = model.n_factors
    sides = [
        _widened(model.sides[s], places[s], sizes[s], places[1 - s], sizes[1 - s])
        for s in (USERS, ITEMS)
    ]
    centres = [sides[s].prior_means(rows[s]) for s in (USERS, ITEMS)]
    for s in (USERS, ITEMS) * _ROUNDS:
        side, partners = sides[s], sides[1 - s].table
        if side.shared.size:
            side = facing(side, partners, k)
        weights = side.table[touched[s], k + 1] ** 2 * np.float32(model.rating_weight)
        prior, solved = side.prior(rows[s].counts(), centres[s], weights), np.empty_like(centres[s])
        solve_rows(rows[s], plan_tasks(rows[s], k), partners, k, prior, solved)
        side.table[touched[s], : k + 1] = solved[:, : k + 1]
    return model._replace(sides=(sides[USERS], sides[ITEMS]))


def updated(model: Model, new: Ratings) -> Model:
    """A new model that also knows `new`, whose ratings replace earlier ones for the same pair."""
    old = model.ratings()
    standardise_new(model.scale, new.values)
    indexes = (
        model.indexes[USERS].union(new._user_index),
        model.indexes[ITEMS].union(new._item_index),
    )
    old_codes, new_codes = codes_of(old, indexes), codes_of(new, indexes)
    merged = Ratings.from_codes(
        *map(np.concatenate, zip((*old_codes, old.values), (*new_codes, new.values), strict=True)),
        user_ids=indexes[USERS].ids,
        item_ids=indexes[ITEMS].ids,
    )
    low, high = float(new.values.min()), float(new.values.max())
    scale = model.scale._replace(low=min(model.scale.low, low), high=max(model.scale.high, high))

    sizes = [len(index) for index in indexes]
    places = [index.find(was.ids) for index, was in zip(indexes, model.indexes, strict=True)]
    touched = [np.unique(codes) for codes in new_codes]
    by_user = merged._by_user.with_values(scale.standardise(merged.values))
    rows = [by_user.take(touched[USERS]), transpose(by_user, sizes[ITEMS]).take(touched[ITEMS])]
    rating, relevance = _refitted(model.rating, places, sizes, touched, rows), model.relevance
    if relevance is not None:
        graded = [side.with_values(grade(side.values)) for side in rows]
        relevance = with_shared_terms(_refitted(relevance, places, sizes, touched, graded))
    if not rating.is_sound():
        raise ValueError(
            "these ratings leave the model without a finite solution; raise reg and fit again"
        )
    return replace(
        model,
        indexes=indexes,
        counts=(merged.user_counts, merged.item_counts),
        scale=scale,
        rating=rating,
        relevance=relevance,
        rated=merged._by_user,
    )
