"""The mean of many factorisations of the same ratings.

Rotating both sides' factors changes no prediction, so a long chain slowly turns, and a plain mean
of its factors would shrink. Each window of sweeps is turned back onto the earlier ones first.
"""

import numpy as np

from fastx8._kernels.recommend.tables import aligned_zeros
from fastx8.recommend.factors import Side

_WINDOW = 120


def _turned_onto(sides: list[Side], reference: list[Side], k: int) -> list[Side]:
    overlap = sum(
        np.einsum("ri,rj->ij", own.table[:, :k], other.table[:, :k], dtype=float)
        for own, other in zip(sides, reference, strict=True)
    )
    left, _, right = np.linalg.svd(overlap)
    rotation = np.eye(sides[0].precision.size, dtype=np.float32)
    rotation[:k, :k] = left @ right
    return [
        side._replace(
            table=np.einsum("ri,ij->rj", side.table, rotation),
            precision=np.einsum("i,ij->j", side.precision, rotation**2),
            link=np.einsum("ri,ij->rj", side.link, rotation),
        )
        for side in sides
    ]


def _arrays(sides: list[Side]) -> list[np.ndarray]:
    return [array for side in sides for array in (side.table, side.precision, side.link)]


def _add_to(sums: list[Side], sides: list[Side]) -> None:
    for total, array in zip(_arrays(sums), _arrays(sides), strict=True):
        total += array


def _scaled(sides: list[Side], factor: float) -> list[Side]:
    return [
        side._replace(
            table=np.multiply(side.table, factor, out=aligned_zeros(*side.table.shape)),
            precision=side.precision * factor,
            link=side.link * factor,
        )
        for side in sides
    ]


class RunningMean:
    def __init__(self, n_factors: int) -> None:
        self.n_factors, self.count = n_factors, 0
        self._window: list[Side] = []
        self._earlier: list[Side] = []

    def add(self, sides: list[Side]) -> None:
        if self.count % _WINDOW:
            _add_to(self._window, sides)
        else:
            self._earlier, self._window = self._sums(), _scaled(sides, 1)
        self.count += 1

    def _sums(self) -> list[Side]:
        if not self._earlier:
            return self._window
        sums = _turned_onto(self._window, self._earlier, self.n_factors)
        _add_to(sums, self._earlier)
        return sums

    def mean(self) -> list[Side]:
        return _scaled(self._sums(), 1 / self.count)
