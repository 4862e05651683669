"""Standardised ratings grouped both ways, and the passes that solvers make over them."""

from abc import ABC, abstractmethod

import numpy as np

from fastx8._base.caching import cached_property
from fastx8._kernels.ratings.grouping import SparseRows, transpose
from fastx8._kernels.recommend.link import Link, scan_links
from fastx8._kernels.recommend.row_solve import RowPrior, solve_rows
from fastx8._kernels.recommend.sums import weighted_sums
from fastx8._kernels.recommend.tables import Embeddings
from fastx8.inputs import IdIndex, Ratings
from fastx8.recommend.scale import Scale
from fastx8.recommend.signals.history import History, LocalBlocks, UserBlocks


class TrainingSet(ABC):
    """Ratings as "bayes" and "als" reach them, on this machine or on others.

    Pairs are (users, items), and a side is 0 for users and 1 for items.
    """

    indexes: tuple[IdIndex, ...]
    counts: tuple[np.ndarray, ...]
    scale: Scale
    id_columns: list | None
    # The ratings themselves, if they are on this machine.
    ratings: Ratings | None = None

    @abstractmethod
    def solve(
        self,
        side: int,
        partners: Embeddings,
        prior: RowPrior,
        means: np.ndarray,
        draws: np.ndarray | None = None,
        seed: int = 0,
    ) -> np.ndarray:
        """`solve_rows` for every row of one side."""

    @abstractmethod
    def weighted_sums(self, *weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """`weighted_sums` of both sides about the mean rating, given both sides' weights."""

    @abstractmethod
    def start_scan(self, side: int, link: Link) -> None:
        """Begin a scan of one side's link. The other side's solve does not have to wait for it."""

    @abstractmethod
    def finish_scan(self, side: int) -> None:
        """Return once the arrays of the link that was started hold the scan's result."""

    @abstractmethod
    def user_blocks(self) -> UserBlocks:
        """The ratings as given, in blocks of `History` for runs of user codes in order."""


class LocalTrainingSet(TrainingSet):
    ratings: Ratings

    def __init__(self, ratings: Ratings) -> None:
        self.ratings, self.id_columns = ratings, ratings.id_columns
        self.indexes = ratings.user_index, ratings.item_index
        self.counts = ratings.user_counts, ratings.item_counts
        self.scale = Scale.of(Scale.summarise(ratings.values))
        self._unscanned: dict[int, Link] = {}

    def standardised(self) -> SparseRows:
        return self.ratings.by_user.with_values(self.scale.standardise(self.ratings.values))

    @cached_property
    def _rows(self) -> list[SparseRows]:
        by_user = self.standardised()
        return [by_user, transpose(by_user, self.ratings.n_items)]

    def solve(
        self,
        side: int,
        partners: Embeddings,
        prior: RowPrior,
        means: np.ndarray,
        draws: np.ndarray | None = None,
        seed: int = 0,
    ) -> np.ndarray:
        return solve_rows(self._rows[side], partners, prior, means, draws, seed)

    def weighted_sums(self, *weights: np.ndarray) -> tuple[np.ndarray, ...]:
        return weighted_sums(self.ratings.by_user[:], *weights, self.scale.mean)

    def start_scan(self, side: int, link: Link) -> None:
        self._unscanned[side] = link

    def finish_scan(self, side: int) -> None:
        # Scans wait until one is needed, so that the two sides' can run on two threads.
        if side in self._unscanned:
            scan_links([self._rows[1 - s] for s in self._unscanned], list(self._unscanned.values()))
            self._unscanned.clear()

    def user_blocks(self) -> UserBlocks:
        return LocalBlocks.of(History.of(self.ratings))
