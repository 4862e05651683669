"""A training set whose rows lie on Dask workers. Only the model's vectors travel."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from distributed import Future

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.recommend.link import Link, scan_links
from fastx8._kernels.recommend.row_solve import RowPrior, solve_rows
from fastx8._kernels.recommend.sums import weighted_sums
from fastx8._kernels.recommend.tables import Embeddings
from fastx8.distributed.graphs import Box
from fastx8.distributed.partitions import PartitionedRatings
from fastx8.distributed.steps import Step
from fastx8.distributed.user_blocks import ClusterBlocks
from fastx8.inputs import Ratings
from fastx8.recommend import History, TrainingSet, UserBlocks


def _share(span: slice, prior: RowPrior, link: Link | None) -> Box:
    """What one block needs. Only the first gets the residuals, and passes them on."""
    prior = prior._replace(
        means=None if prior.means is None else prior.means[span],
        strengths=prior.strengths[span],
        rating_weights=prior.rating_weights[span],
    )
    if link:
        residuals = link.residuals[:0] if span.start else link.residuals
        link = link._replace(residuals=residuals, weights=link.weights[span], first=span.start)
    return Box((prior, link))


def _copied(parts: tuple) -> list:
    """Dask's arrays may be shared, read-only or at odd addresses; the kernels need none of that."""
    return [part.copy() if isinstance(part, np.ndarray) else part for part in parts]


def _solve(block: SparseRows, partners: Box, share: Box, seed: int | None) -> tuple:
    prior = RowPrior._make(_copied(share.value[0]))
    means = np.empty((prior.strengths.size, prior.precision.size), np.float32)
    draws = None if seed is None else np.empty_like(means)
    return solve_rows(block, partners.value, prior, means, draws, seed or 0), means, draws


def _scan(block: SparseRows, share: Box, before: tuple) -> tuple:
    """The residuals and all blocks' weights so far, given those of the blocks `before`."""
    link = share.value[1]
    link = Link._make(_copied(link._replace(residuals=before[0]) if before else link))
    scan_links([block], [link])
    return link.residuals, *before[1:], link.weights


def _weighted_sums(block: Ratings, weights: tuple, centre: float) -> list[tuple]:
    users, items = weights[0][block.user_ids], weights[1].copy()
    return [weighted_sums(block.by_user[:], users, items, centre)]


class ClusterTrainingSet(TrainingSet):
    def __init__(self, ratings: PartitionedRatings) -> None:
        self._client, self.counts, self.scale = ratings.client, ratings.counts, ratings.scale
        self.indexes, self.id_columns = ratings.indexes, ratings.id_columns
        self._ratings = ClusterBlocks(ratings.client, ratings.blocks)
        self._spans = [[slice(*span) for span in pairwise(edges)] for edges in ratings.edges]
        self._unscanned: dict[int, Link] = {}
        self._scans: dict[int, tuple[Link, Step]] = {}
        self._blocks = [ratings.by_user, ratings.by_item]

    def solve(
        self,
        side: int,
        partners: Embeddings,
        prior: RowPrior,
        means: np.ndarray,
        draws: np.ndarray | None = None,
        seed: int = 0,
    ) -> np.ndarray:
        """The other side's link runs over the same blocks, so its scan joins this step."""
        spans, link = self._spans[side], self._unscanned.pop(1 - side, None)
        scan: Future | None = None

        def start(submit: Callable, number: int, common: Future, share: Future) -> list[Future]:
            nonlocal scan
            if link:  # ahead of the solves, as each block's scan waits for the one before
                scan = submit(_scan, share, scan if number else (), priority=1)
            solve = submit(
                _solve, common, share, None if draws is None else seed + spans[number].start
            )
            return [solve, scan] if scan and number == len(spans) - 1 else [solve]

        shares = [_share(span, prior, link) for span in spans]
        step = Step(self._client, self._blocks[side], start, Box(partners), shares)
        if link:
            self._scans[1 - side] = link, step
        errors = np.empty(len(means), np.float32)
        for number, span in enumerate(spans):
            errors[span], means[span], drawn = step.result(number)
            if draws is not None:
                draws[span] = drawn
        return errors

    def weighted_sums(self, *weights: np.ndarray) -> tuple[np.ndarray, ...]:
        parts = self._ratings.sum(_weighted_sums, weights, self.scale.mean)
        of_users, of_items = zip(*parts, strict=True)
        return np.concatenate(of_users), np.sum(of_items, axis=0)

    def start_scan(self, side: int, link: Link) -> None:
        self._unscanned[side] = link

    def finish_scan(self, side: int) -> None:
        link, step = self._scans.pop(side)
        link.residuals[:], *weights = step.result(-1, 1)
        np.concatenate(weights, out=link.weights)

    def user_blocks(self) -> UserBlocks:
        return self._ratings.map(History.of)
