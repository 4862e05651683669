"""A training set whose rows lie on Dask workers. Only tables of factors travel."""

from collections.abc import Callable
from itertools import chain, pairwise
from typing import Any

import numpy as np
from distributed import Future

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.recommend.link import Link, scan_links
from fastx8._kernels.recommend.row_solve import NO_DRAWS, RowPrior, plan_tasks, solve_rows
from fastx8._kernels.recommend.tables import aligned_copy, aligned_zeros
from fastx8.distributed.graphs import Box
from fastx8.distributed.partitions import PartitionedRatings
from fastx8.distributed.steps import Steps
from fastx8.recommend.training_set import Grading, regraded


class _Table(Box):
    """Aligned as it arrives, once for all of a worker's threads."""

    def __setstate__(self, state: dict) -> None:
        self.value = aligned_copy(state["value"])


def _share(span: slice, prior: RowPrior, link: Link | None) -> Box:
    """What one block needs. Only the first gets the residuals, and passes them on."""
    centres, precision, strengths, weights, shared = prior
    if link:
        residuals = link.residuals[:0] if span.start else link.residuals
        link = link._replace(residuals=residuals, weights=link.weights[span], first=span.start)
    return Box(((centres[span], precision, strengths[span], weights[span], shared), link))


def _solve(block: SparseRows, table: _Table, share: Box, k: int, seed: int | None) -> tuple:
    # Dask may leave an array at an odd address, for which the kernel would compile again.
    prior = RowPrior(*(np.require(array, requirements=["A", "W"]) for array in share.value[0]))
    shape = block.offsets.size - 1, table.value.shape[1]
    means, draws = aligned_zeros(*shape), NO_DRAWS if seed is None else aligned_zeros(*shape)
    errors = solve_rows(block, plan_tasks(block, k), table.value, k, prior, means, draws, seed or 0)
    return errors, means, draws


def _scan(block: SparseRows, share: Box, before: tuple) -> tuple:
    """The residuals and all blocks' weights so far, given those of the blocks `before`."""
    link = share.value[1]
    link = link._replace(residuals=before[0]) if before else link
    link = Link._make([*map(aligned_copy, link[:4]), *link[4:]])
    scan_links([block], [link])
    return link.residuals, *before[1:], link.weights


class ClusterTrainingSet:
    def __init__(self, ratings: PartitionedRatings) -> None:
        self._client, self.counts, self.scale = ratings.client, ratings.counts, ratings.scale
        self._spans = [[slice(*span) for span in pairwise(edges)] for edges in ratings.edges]
        self._unscanned: dict[int, Link] = {}
        self._scans: dict[int, tuple[Link, Callable[[int], Any]]] = {}
        self._use(ratings.by_user, ratings.by_item)

    def _use(self, *blocks: list[Future]) -> None:
        self._blocks, self._steps = blocks, Steps(self._client, [*chain(*blocks)])

    def solve(
        self,
        side: int,
        table: np.ndarray,
        n_factors: int,
        prior: RowPrior,
        means: np.ndarray,
        draws: np.ndarray = NO_DRAWS,
        seed: int = 0,
    ) -> np.ndarray:
        """The other side's link runs over the same blocks, so its scan joins this step."""
        blocks, spans, submit = self._blocks[side], self._spans[side], self._steps.submit
        link = self._unscanned.pop(1 - side, None)

        def step(sent: list[tuple[Future, Future]]) -> list[Future]:
            futures = []
            scan: Any = ()
            for block, span, (partners, share) in zip(blocks, spans, sent, strict=True):
                if link:  # ahead of the solves, as each block waits for the one before
                    scan = submit(_scan, block, share, scan, priority=1)
                own_seed = seed + span.start if draws.size else None
                futures.append(submit(_solve, block, partners, share, n_factors, own_seed))
            return [*futures, scan] if link else futures

        shares = [_share(span, prior, link) for span in spans]
        result = self._steps.plan(step, blocks, _Table(table), shares)
        if link:
            self._scans[1 - side] = link, result
        errors = np.empty(len(means), np.float32)
        for number, span in enumerate(spans):
            errors[span], means[span], draws[span] = result(number)
        return errors

    def start_scan(self, side: int, link: Link) -> None:
        self._unscanned[side] = link

    def finish_scan(self, side: int) -> None:
        link, result = self._scans.pop(side)
        link.residuals[:], *weights = result(-1)
        np.concatenate(weights, out=link.weights)

    def regrade(self, grade: Grading) -> None:
        submit = self._steps.submit
        self._use(*([submit(regraded, block, grade) for block in side] for side in self._blocks))
