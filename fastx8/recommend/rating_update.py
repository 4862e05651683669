"""Taking new ratings into the rating model, by solving only the rows that they touch.

Solving a row afresh would trade an average over many sweeps for one overfitted solution. So a row
starts from where it is, and moves by what is new alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.recommend.link import link_norms
from fastx8._kernels.recommend.predicting import predict_pairs
from fastx8.recommend.factors import ITEMS, USERS, Factorisation
from fastx8.recommend.merging import Merge
from fastx8.recommend.rating_model import RatingModel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# New users and new items may have rated only each other, so one round is not enough.
_ROUNDS = 2


def _apply_changes(model: Factorisation, merge: Merge, changes: np.ndarray) -> None:
    """Move the users by their changed ratings, and the items' biases by what is left.

    The items' factors stay, so both moves are linear in the changes: a rating that is changed back
    leaves the model as it was, however often that happens. `changes` has a value, or NaN, for each
    of the merged ratings.
    """
    (users, by_user), (items, by_item) = merge.touched
    user_side, item_side = model.sides
    partners = item_side.copy()
    partners.biases[:] = 0
    targets = np.nan_to_num(changes[by_user.values])
    moves = np.zeros_like(user_side.vectors)
    moves[users] = model.solve(USERS, users, by_user.with_values(targets), partners=partners)
    user_side.vectors[users] += moves[users]

    owners = items.repeat(by_item.counts())
    explained = predict_pairs(moves, partners.vectors, by_item.partners, owners)
    left = np.nan_to_num(changes[by_item.values] - explained.astype(np.float32))
    moves[:] = 0  # as partners, users without factors leave only the bias to solve for
    partners = user_side._replace(vectors=moves)
    item_side.vectors[items] += model.solve(
        ITEMS, items, by_item.with_values(left), partners=partners
    )


def _link_shift(link: np.ndarray, rows: SparseRows, is_new: np.ndarray) -> np.ndarray:
    """How far the rows' prior means move as they gain the entries that `is_new` marks."""
    from scipy.sparse import csr_array

    counts = rows.counts()
    before, now = link_norms(rows.where(~is_new).counts()), link_norms(counts)
    shares = now.repeat(counts) - np.where(is_new, 0, before.repeat(counts))
    return csr_array((shares, rows.partners, rows.offsets), (counts.size, len(link))) @ link


def _add_ratings(
    model: Factorisation, merge: Merge, added: np.ndarray, features: "csr_array | None"
) -> None:
    """Solve the touched rows around where they are, with new ratings beside their old ones.

    The old ones stand in as the model's own predictions. So they hold a row in place as firmly as
    before, without being counted twice. `added` has a value, or NaN, for each merged rating.
    """
    problems = []
    for side, (codes, rows) in enumerate(merge.touched):
        own, other, prior = model.sides[side], model.sides[1 - side], model.priors[side]
        owners = codes.repeat(rows.counts())
        predicted = predict_pairs(own.vectors, other.vectors, owners, rows.partners)
        targets = added[rows.values]
        is_new = ~np.isnan(targets)
        targets[~is_new] = predicted[~is_new]
        means = own.vectors[codes]
        is_first = rows.where(~is_new).counts() == 0
        means[is_first] = prior.mean
        if features is not None and prior.feature_weights is not None:
            means[is_first] += features[codes[is_first]] @ prior.feature_weights
        if prior.link is not None:
            means += _link_shift(prior.link, rows, is_new)
        problems.append((side, codes, rows.with_values(targets), means))
    for side, codes, rows, means in problems * _ROUNDS:
        model.sides[side].vectors[codes] = model.solve(side, codes, rows, means)


def updated_rating_model(
    old: RatingModel, merge: Merge, item_features: "csr_array | None" = None
) -> RatingModel:
    """A new model that also knows the merge's new and changed ratings.

    `item_features` has a row for each of the merge's items, and the columns that it had in the fit.
    """
    given, is_new = merge.by_user.values[merge.entries], np.isnan(merge.replaced)
    scale = old.scale.including(given, old.n_ratings)
    new = replace(old.renumbered(merge.sources, merge.counts), scale=scale)
    model, marked = new.factorisation, np.full(merge.by_user.values.size, np.nan, np.float32)
    if not is_new.all():
        marked[merge.entries] = (given - merge.replaced) / scale.deviation
        _apply_changes(model, merge, marked)
    if is_new.any():
        marked[merge.entries] = np.where(is_new, scale.standardise(given), np.nan)
        _add_ratings(model, merge, marked, item_features)
    if new.cold_items and item_features is not None:
        new.cold_items.place(model, merge.counts[ITEMS], item_features)
    if not model.is_sound():
        raise ValueError("these ratings leave no finite solution; raise reg and fit again")
    return new


def forgotten_rating_model(
    old: RatingModel,
    sources: Sequence[np.ndarray],
    counts: tuple[np.ndarray, ...],
    users: np.ndarray,
    left: SparseRows,
) -> RatingModel:
    """A new model of only the rows `sources`, in which `users` are solved afresh.

    `left` has a row for each of them: the ratings that they still have.
    """
    new = old.renumbered(sources, counts)
    model, prior = new.factorisation, new.factorisation.priors[USERS]
    means = np.tile(prior.mean, (users.size, 1))
    if prior.link is not None:
        means += _link_shift(prior.link, left, np.ones(left.values.size, bool))
    left = left.with_values(new.scale.standardise(left.values))
    # What else was learned about these users may rest on the ratings that are gone.
    new.users.noise_weights[users], new.unseen_shifts[USERS][users] = new.users.noise_weights[-1], 0
    if new.cold_items:
        new.cold_items.user_moves[users] = 0
    new.users.vectors[users] = model.solve(USERS, users, left, means)
    return new
