"""What to predict for a user or an item that training lacked.

An unseen item is taken for a typical one. But people differ in which items they come across, so its
prediction also leans towards what that user gave their own less known items. Likewise for users.
"""

import numpy as np

from fastx8._kernels.recommend.predicting import predict_pairs
from fastx8.recommend.factors import Factorisation
from fastx8.recommend.scale import Scale

# A rating by a user, or of an item, with c ratings is c to the minus this power as like an unseen
# one's. Ids that a random split leaves unseen are rare, and ask for 1; those that arrive later ask
# for 0. Tuned on both kinds of split of the MovieLens sets and MovieTweetings.
_RARITY = 0.8, 0.5
# The typical row counts as this many of a partner's own ratings.
_TYPICAL_RATINGS = 10


def likeness(counts: np.ndarray, side: int) -> np.ndarray:
    """How like an unseen row's each row's ratings are. The mean over all ratings is 1."""
    rarity = counts.clip(1) ** -_RARITY[side]
    return rarity / np.average(rarity, weights=counts)


def _chances(counts: np.ndarray, side: int) -> np.ndarray:
    return counts * likeness(counts, side) / counts.sum()


def fill_typical_rows(model: Factorisation, counts: tuple[np.ndarray, ...]) -> None:
    """Set the rows without ratings, and the row for unknown ids, to a mean of the others."""
    for side, (vectors, weights) in enumerate(model.sides):
        chances, unseen = _chances(counts[side], side), np.append(counts[side] == 0, True)
        vectors[unseen] = np.einsum("r,rj->j", chances, vectors[:-1])
        weights[unseen] = 1 / np.sum(chances / weights[:-1])


def unseen_shifts(model: Factorisation, sums: np.ndarray, scale: Scale, side: int) -> np.ndarray:
    """How far each row's own ratings lie from its score with the typical partner, shrunk.

    `sums` are the row's `weighted_sums`, under its partners' `likeness`.
    """
    own, other, (weights, ratings) = model.sides[side], model.sides[1 - side], sums.T
    codes = np.arange(weights.size, dtype=np.int32)
    typical = predict_pairs(own.vectors, other.vectors, codes, np.full_like(codes, -1))
    shifts = (ratings / scale.deviation - weights * typical) / (weights + _TYPICAL_RATINGS)
    return np.append(shifts, 0).astype(np.float32)


def leverages(model: Factorisation, counts: tuple[np.ndarray, ...], side: int) -> np.ndarray:
    """The mean square of what each column of a side's vectors is multiplied by in a rating."""
    partners = model.sides[1 - side].factors[:-1]
    squares = np.einsum("r,rj,rj->j", counts[1 - side], partners, partners, dtype=float)
    return np.append(squares / counts[1 - side].sum(), 1)


def posterior_variances(
    model: Factorisation, counts: tuple[np.ndarray, ...], side: int
) -> np.ndarray:
    """The variance that the uncertainty of each row adds to a rating with a typical partner."""
    evidence = counts[side] * model.sides[side].noise_weights[:-1] * model.noise_precision
    variances = np.zeros(evidence.size)
    precisions = model.priors[side].precision
    for leverage, precision in zip(leverages(model, counts, side), precisions, strict=True):
        variances += leverage / (precision + evidence * leverage)
    return variances


def unseen_variance(model: Factorisation, counts: tuple[np.ndarray, ...], side: int) -> float:
    """How much the known rows differ from the typical one, plus how uncertain each is."""
    chances, vectors = _chances(counts[side], side), model.sides[side].vectors
    spread = np.einsum("r,rj,rj->j", chances, vectors[:-1], vectors[:-1]) - vectors[-1] ** 2
    between = np.sum(spread.clip(0) * leverages(model, counts, side))
    return between + np.sum(chances * posterior_variances(model, counts, side))
