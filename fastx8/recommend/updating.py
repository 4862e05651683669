"""Taking new ratings into a fitted model by solving only the rows that they touch."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastx8._base.checks import read_only
from fastx8._kernels.ratings.grouping import SparseRows, count_keys, offsets_from, transpose
from fastx8._kernels.recommend.link import reach_of
from fastx8._kernels.recommend.row_solve import plan_tasks, solve_rows
from fastx8._kernels.recommend.tables import aligned_zeros
from fastx8.inputs.ratings import Ratings
from fastx8.recommend.factors import ITEMS, USERS, Factorisation, Scale
from fastx8.recommend.model import Model, codes_of
from fastx8.recommend.relevance import facing, grade, with_shared_terms

# New users and new items may have rated only each other, so one round is not enough.
_ROUNDS = 2
_STRIDE = np.int64(2**31)
_UNSCALED = Scale(0.0, 1.0, -math.inf, math.inf)


class _Merge(NamedTuple):
    """Old and new ratings together, and where the new ones went."""

    by_user: SparseRows
    places: np.ndarray
    # The rating that each new one replaced, or NaN.
    replaced: np.ndarray


def _renumbered(rows: SparseRows, places: list[np.ndarray], sizes: list[int]) -> SparseRows:
    """The ratings by user under the new codes, with an empty row for each newcomer."""
    counts = np.zeros(sizes[USERS], np.int64)
    counts[places[USERS]] = rows.counts()
    moved = places[ITEMS].size < sizes[ITEMS]
    partners = places[ITEMS][rows.partners] if moved else rows.partners
    return SparseRows(offsets_from(counts), partners, rows.values)


def _merge(
    old: SparseRows, touched: np.ndarray, users: np.ndarray, items: np.ndarray, given: np.ndarray
) -> _Merge:
    """The new ratings, by the `touched` users, must be sorted by user and item, as the old are."""
    own, ranks = old.take(touched), touched.searchsorted(users)
    own_keys, keys = own.owners() * _STRIDE + own.partners, ranks * _STRIDE + items
    found = own_keys.searchsorted(keys)
    fresh = np.append(own_keys, -1)[found] != keys
    before = found - own.offsets[ranks] + old.offsets[users]
    places = before + np.cumsum(fresh) - fresh
    values = old.values.astype(np.result_type(old.values, given), copy=False)
    values = np.insert(values, before[fresh], 0)
    replaced = np.where(fresh, np.nan, values[places])
    values[places] = given
    offsets = old.offsets + offsets_from(count_keys(users[fresh], old.offsets.size - 1))
    partners = np.insert(old.partners, before[fresh], items[fresh])
    return _Merge(SparseRows.of(offsets, partners, values), places, replaced)


def _touched_rows(by_user: SparseRows, touched: list[np.ndarray], n_items: int) -> list[SparseRows]:
    """The touched users' and items' rows, whose values are positions in `by_user`."""
    wanted = np.zeros(n_items, bool)
    wanted[touched[ITEMS]] = True
    entries = np.flatnonzero(wanted[by_user.partners])
    by_item = transpose(
        SparseRows(entries.searchsorted(by_user.offsets), by_user.partners[entries], entries),
        n_items,
    )
    offsets = offsets_from(by_item.counts()[touched[ITEMS]])
    positions = by_user.with_values(np.arange(by_user.values.size))
    return [
        positions.take(touched[USERS]),
        SparseRows.of(offsets, by_item.partners, by_item.values),
    ]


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
    model: Factorisation,
    touched: list[np.ndarray],
    rows: list[SparseRows],
    centres: list[np.ndarray],
) -> None:
    k = model.n_factors
    for s in (USERS, ITEMS) * _ROUNDS:
        side, partners = model.sides[s], model.sides[1 - s].table
        if side.shared.size:
            side = facing(side, partners, k)
        weights = side.table[touched[s], k + 1] ** 2 * np.float32(model.rating_weight)
        prior, solved = side.prior(rows[s].counts(), centres[s], weights), side.table[touched[s]]
        solve_rows(rows[s], plan_tasks(rows[s], k), partners, k, prior, solved)
        side.table[touched[s], : k + 1] = solved[:, : k + 1]


def _link_shift(link: np.ndarray, rows: SparseRows, added: np.ndarray) -> np.ndarray | int:
    """How far the rows' prior means move as they gain the entries `added`, which are sorted."""
    if not link.size:
        return 0
    from scipy.sparse import csr_array

    counts = rows.counts()
    now, before = map(reach_of, (counts, counts - np.diff(added.searchsorted(rows.offsets))))
    shares = (now - before).repeat(counts)
    shares[added] = now[rows.offsets.searchsorted(added, "right") - 1]
    return csr_array((shares, rows.partners, rows.offsets), (counts.size, len(link))) @ link


def _nudge(
    model: Factorisation,
    scale: Scale,
    merge: _Merge,
    touched: list[np.ndarray],
    rows: list[SparseRows],
) -> None:
    """Move the touched rows by what is new alone.

    Solving a row afresh would trade an average over many sweeps for one overfitted solution. So a
    row starts from where it is, and its old ratings stand in as the model's own predictions: they
    hold it in place as firmly as before, without being counted twice.
    """
    given, fresh = merge.by_user.values[merge.places].astype(float), np.isnan(merge.replaced)
    is_new = np.zeros(merge.by_user.values.size, bool)
    is_new[merge.places] = True
    with_targets, centres = [], []
    for s, (side, own, now) in enumerate(zip(model.sides, touched, rows, strict=True)):
        pairs = own.repeat(now.counts()), now.partners.copy()
        targets = model.predict(_UNSCALED, pairs[s], pairs[1 - s])
        entries = np.flatnonzero(is_new[now.values])
        new = merge.places.searchsorted(now.values[entries])
        changed = targets[entries] + (given - merge.replaced)[new] / scale.deviation
        targets[entries] = np.where(
            fresh[new], (given[new] - scale.mean) / scale.deviation, changed
        )
        with_targets.append(now.with_values(targets.astype(np.float32)))
        centres.append(side.table[own] + _link_shift(side.link, now, entries[fresh[new]]))
    _solve_in_place(model, touched, with_targets, centres)


def updated(model: Model, new: Ratings) -> Model:
    """A new model that also knows `new`, whose ratings replace earlier ones for the same pair."""
    old, scale = model.rated_rows(), model.scale
    low, high = float(new.values.min()), float(new.values.max())
    scale.check_near(low, high)
    users, items = model.indexes
    indexes = users.union(new.user_index), items.union(new.item_index)
    sizes = [len(index) for index in indexes]
    places = [index.find(was.ids) for index, was in zip(indexes, model.indexes, strict=True)]
    codes = codes_of(new, indexes)
    touched = [np.unique(side) for side in codes]
    merge = _merge(_renumbered(old, places, sizes), touched[USERS], *codes, new.values)
    rows = _touched_rows(merge.by_user, touched, sizes[ITEMS])

    rating, relevance = _widened(model.rating, places, sizes), None
    _nudge(rating, scale, merge, touched, rows)
    if not rating.is_sound():
        raise ValueError("these ratings leave no finite solution; raise reg and fit again")
    if model.relevance is not None:
        relevance = _widened(model.relevance, places, sizes)
        values = merge.by_user.values
        rows = [side.with_values(grade(scale.standardise(values[side.values]))) for side in rows]
        _solve_in_place(relevance, touched, rows, [side.table[:0] for side in relevance.sides])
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
