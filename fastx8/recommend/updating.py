"""Taking new ratings into a fitted model by solving only the rows that they touch."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastx8._kernels.ratings.grouping import Rows, count_keys, offsets_from, transpose
from fastx8._kernels.recommend.row_solve import plan_tasks, solve_rows
from fastx8._kernels.recommend.tables import aligned_zeros
from fastx8._validation import read_only
from fastx8.ratings import Ratings
from fastx8.recommend.factors import ITEMS, USERS, Factorisation, Scale
from fastx8.recommend.model import Model, codes_of
from fastx8.recommend.relevance import facing, grade, with_shared_terms

# New users and new items may have rated only each other, so one round is not enough.
_ROUNDS = 2
_UNSCALED = Scale(0.0, 1.0, -math.inf, math.inf)


class _Merge(NamedTuple):
    """Old and new ratings together, and where the new ones went."""

    by_user: Rows
    places: np.ndarray
    # The rating that each new one replaced, or NaN.
    replaced: np.ndarray


def _merge(old: Ratings, new: Ratings, indexes: tuple) -> _Merge:
    (old_users, old_items), (users, items) = codes_of(old, indexes), codes_of(new, indexes)
    stride, n_users = np.int64(len(indexes[ITEMS])), len(indexes[USERS])
    old_keys, keys = old_users * stride + old_items, users * stride + items
    before = old_keys.searchsorted(keys)
    fresh = old_keys.take(before, mode="clip") != keys
    del old_keys
    places = before + np.cumsum(fresh) - fresh
    values = np.insert(old.values.astype(np.result_type(old.values, new.values)), before[fresh], 0)
    replaced = np.where(fresh, np.nan, values[places])
    values[places] = new.values
    offsets = offsets_from(count_keys(old_users, n_users) + count_keys(users[fresh], n_users))
    partners = np.insert(old_items, before[fresh], items[fresh])
    return _Merge(Rows.of(offsets, partners, values), places, replaced)


def _touched_rows(by_user: Rows, touched: list[np.ndarray], n_items: int) -> list[Rows]:
    """The touched users' and items' rows, whose values are positions in `by_user`."""
    positions = by_user.with_values(np.arange(by_user.values.size))
    wanted = np.zeros(n_items, bool)
    wanted[touched[ITEMS]] = True
    by_item = transpose(positions.where(wanted[by_user.partners]), n_items)
    offsets = offsets_from(by_item.counts()[touched[ITEMS]])
    return [positions.take(touched[USERS]), Rows.of(offsets, by_item.partners, by_item.values)]


def _widened(model: Factorisation, places: list[np.ndarray], sizes: list[int]) -> Factorisation:
    """A copy with the rows moved to their new places, and the newcomers at the prior's mean."""
    sides = []
    for s, side in enumerate(model.sides):
        table, link = aligned_zeros(sizes[s] + 1, side.table.shape[1]), side.link
        table[:] = side.table[-1]
        table[places[s]] = side.table[:-1]
        if link.size:
            link = np.zeros((sizes[1 - s], link.shape[1]), np.float32)
            link[places[1 - s]] = side.link
        sides.append(side._replace(table=table, link=link))
    return model._replace(sides=(sides[USERS], sides[ITEMS]))


def _solve_in_place(
    model: Factorisation, touched: list[np.ndarray], rows: list[Rows], centres: list[np.ndarray]
) -> None:
    k = model.n_factors
    for s in (USERS, ITEMS) * _ROUNDS:
        side, partners = model.sides[s], model.sides[1 - s].table
        if side.shared.size:
            side = facing(side, partners, k)
        weights = side.table[touched[s], k + 1] ** 2 * np.float32(model.rating_weight)
        prior, solved = side.prior(rows[s].counts(), centres[s], weights), np.empty_like(centres[s])
        solve_rows(rows[s], plan_tasks(rows[s], k), partners, k, prior, solved)
        side.table[touched[s], : k + 1] = solved[:, : k + 1]


def _nudge(
    model: Factorisation, scale: Scale, merge: _Merge, touched: list[np.ndarray], rows: list[Rows]
) -> None:
    """Move the touched rows by what is new alone.

    Solving a row afresh would trade an average over many sweeps for one overfitted solution. So a
    row starts from where it is, and its old ratings stand in as the model's own predictions: they
    hold it in place as firmly as before, without being counted twice.
    """
    by_user = merge.by_user
    targets = model.predict(_UNSCALED, by_user.owners(), by_user.partners.copy())
    fresh, given = np.isnan(merge.replaced), by_user.values[merge.places].astype(float)
    changed = targets[merge.places] + (given - merge.replaced) / scale.deviation
    targets[merge.places] = np.where(fresh, (given - scale.mean) / scale.deviation, changed)
    was_rated = np.ones(targets.size, bool)
    was_rated[merge.places[fresh]] = False
    centres = [
        side.table[own] + side.prior_means(now) - side.prior_means(now.where(was_rated[now.values]))
        for side, own, now in zip(model.sides, touched, rows, strict=True)
    ]
    rows = [side.with_values(targets[side.values].astype(np.float32)) for side in rows]
    _solve_in_place(model, touched, rows, centres)


def updated(model: Model, new: Ratings) -> Model:
    """A new model that also knows `new`, whose ratings replace earlier ones for the same pair."""
    old, scale = model.ratings(), model.scale
    low, high = float(new.values.min()), float(new.values.max())
    scale.check_near(low, high)
    users, items = model.indexes
    indexes = users.union(new._user_index), items.union(new._item_index)
    sizes = [len(index) for index in indexes]
    places = [index.find(was.ids) for index, was in zip(indexes, model.indexes, strict=True)]
    touched = [np.unique(codes) for codes in codes_of(new, indexes)]
    merge = _merge(old, new, indexes)
    rows = _touched_rows(merge.by_user, touched, sizes[ITEMS])

    rating, relevance = _widened(model.rating, places, sizes), None
    _nudge(rating, scale, merge, touched, rows)
    if not rating.is_sound():
        raise ValueError("these ratings leave no finite solution; raise reg and fit again")
    if model.relevance is not None:
        relevance = _widened(model.relevance, places, sizes)
        values = merge.by_user.values
        rows = [side.with_values(grade(scale.standardise(values[side.values]))) for side in rows]
        centres = [side.prior_means(own) for side, own in zip(relevance.sides, rows, strict=True)]
        _solve_in_place(relevance, touched, rows, centres)
        relevance = with_shared_terms(relevance)

    counts = merge.by_user.counts(), count_keys(merge.by_user.partners, sizes[ITEMS])
    return replace(
        model,
        indexes=indexes,
        counts=(read_only(counts[USERS]), read_only(counts[ITEMS])),
        scale=scale._replace(low=min(scale.low, low), high=max(scale.high, high)),
        rating=rating,
        relevance=relevance,
        rated=merge.by_user,
    )
