"""The mean of many factorisations of the same ratings.

Rotating both sides' factors changes no prediction, so a long chain slowly turns, and a plain mean
of its factors would shrink. Each window of sweeps is first turned back onto the earlier ones, by
orthogonal Procrustes (Schönemann 1966).
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from fastx8._kernels.recommend.tables import Embeddings
from fastx8.recommend.factors import Factorisation, Prior

_WINDOW = 120

Group = TypeVar("Group", Embeddings, Prior)


def _arrays(model: Factorisation) -> list[np.ndarray]:
    parts = (part for group in (*model.sides, *model.priors) for part in group)
    return [part for part in parts if isinstance(part, np.ndarray)]


def _mapped(function: Callable[[np.ndarray], np.ndarray], group: Group) -> Group:
    parts: list = [function(part) if isinstance(part, np.ndarray) else part for part in group]
    return type(group)(*parts)


def _scaled(model: Factorisation, factor: float) -> Factorisation:
    scale = partial(np.multiply, factor)
    sides = tuple(_mapped(scale, side) for side in model.sides)
    priors = tuple(_mapped(scale, prior) for prior in model.priors)
    return Factorisation(sides, priors, model.noise_precision * factor)


def _added(total: Factorisation, model: Factorisation) -> Factorisation:
    """The sum, in the arrays of `total`."""
    for sums, array in zip(_arrays(total), _arrays(model), strict=True):
        sums += array
    return total._replace(noise_precision=total.noise_precision + model.noise_precision)


def _turned_onto(model: Factorisation, reference: Factorisation) -> Factorisation:
    # einsum, unlike BLAS, rounds the same way on any number of threads.
    overlap = sum(
        np.einsum("ri,rj->ij", own.factors, other.factors, dtype=float)
        for own, other in zip(model.sides, reference.sides, strict=True)
    )
    left, _, right = np.linalg.svd(overlap)
    rotation = np.eye(model.n_factors + 1, dtype=np.float32)
    rotation[:-1, :-1] = left @ right  # the bias stays as it is

    def turn(vectors: np.ndarray, by: np.ndarray = rotation) -> np.ndarray:
        return np.einsum("...i,ij->...j", vectors, by)

    sides = (Embeddings(turn(vectors), weights.copy()) for vectors, weights in model.sides)
    priors = (
        _mapped(turn, prior)._replace(precision=turn(prior.precision, rotation**2))
        for prior in model.priors
    )
    return Factorisation(tuple(sides), tuple(priors), model.noise_precision)


class RunningMean:
    def __init__(self, first: Factorisation) -> None:
        self._count, self._window = 1, _scaled(first, 1)
        self._earlier: Factorisation | None = None

    def add(self, model: Factorisation) -> None:
        if self._count % _WINDOW:
            self._window = _added(self._window, model)
        else:
            self._earlier, self._window = self._total(), _scaled(model, 1)
        self._count += 1

    def _total(self) -> Factorisation:
        if self._earlier is None:
            return self._window
        return _added(_turned_onto(self._window, self._earlier), self._earlier)

    def mean(self) -> Factorisation:
        return _scaled(self._total(), 1 / self._count)
