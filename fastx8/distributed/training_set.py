"""A training set whose rows lie on Dask workers. Only tables of factors travel."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from distributed import Future, wait

from fastx8._kernels.ratings.grouping import Rows, group
from fastx8._kernels.recommend.link import Link, scan_links
from fastx8._kernels.recommend.row_solve import NO_DRAWS, RowPrior, plan_tasks, solve_rows
from fastx8._kernels.recommend.tables import aligned_copy, aligned_zeros
from fastx8.distributed.graphs import on_one_thread, task
from fastx8.distributed.partitions import PartitionedRatings, block_edges, spread_over
from fastx8.recommend.factors import ITEMS, Scale, scale_of, summarise
from fastx8.recommend.training_set import Grading, regraded

_RETRIES = 3
_LOSSES = CancelledError, OSError, KeyError
# Up to this size, arrays ride inside their task, which saves a round trip. More would clog the
# scheduler.
_INLINE_BYTES = 2**21


def _summary(block: Rows) -> np.ndarray:
    return summarise(block.values)


def _standardised(block: Rows, scale: Scale) -> Rows:
    return block.with_values(scale.standardise(block.values))


def _cut_by_item(block: Rows, first_user: int, edges: list[int]) -> list:
    by_item = group(block.partners, np.arange(edges[-1]), block.owners() + first_user, block.values)
    items, ends = by_item.owners(), by_item.offsets[edges]
    return [
        (items[a:b] - first, by_item.partners[a:b].copy(), by_item.values[a:b].copy())
        for first, (a, b) in zip(edges, pairwise(ends), strict=False)
    ]


def _item_block(n_items: int, *pieces: tuple) -> Rows:
    items, users, values = map(np.concatenate, zip(*pieces, strict=True))
    return group(items, np.arange(n_items), users, values)


def _solve(block: Rows, partners: tuple, prior: tuple, k: int, seed: int | None) -> tuple:
    table = aligned_copy(*partners)
    shape = block.offsets.size - 1, table.shape[1]
    centres, *rest = map(aligned_copy, prior)
    full = RowPrior(centres if centres.size else aligned_zeros(*shape), *rest)
    means, draws = aligned_zeros(*shape), NO_DRAWS if seed is None else aligned_zeros(*shape)
    tasks = plan_tasks(block, k)
    return solve_rows(block, tasks, table, k, full, means, draws, seed or 0), means, draws


def _scan(block: Rows, link: tuple, previous: tuple, seed: int, first: int) -> tuple:
    """Carry on from the `previous` block's residuals and the weights so far."""
    reach, precisions, weights = map(aligned_copy, link)
    residuals = aligned_copy(previous[0])
    scan_links([block], [Link(reach, residuals, weights, precisions, seed, first)])
    return residuals, *previous[1:], weights


class ClusterTrainingSet:
    def __init__(self, ratings: PartitionedRatings) -> None:
        self._client = client = ratings.client
        self.counts = ratings.counts
        summaries = client.compute([task(_summary, block) for block in ratings.blocks], sync=True)
        self.scale = scale_of(np.concatenate(summaries))
        by_user = self._map(_standardised, ratings.blocks, self.scale)
        item_edges = block_edges(self.counts[ITEMS], len(by_user))
        cut = [
            task(_cut_by_item, *each, item_edges)
            for each in zip(by_user, ratings.edges, strict=False)
        ]
        pieces = [
            (_item_block, size, *(c[n] for c in cut)) for n, size in enumerate(np.diff(item_edges))
        ]
        by_item = spread_over(client, pieces)
        self._blocks = [by_user, by_item]
        self._spans = [[slice(*span) for span in pairwise(e)] for e in (ratings.edges, item_edges)]
        self._scans: dict[int, tuple[Link, Callable[[], list]]] = {}
        self._find_homes()

    def _find_homes(self) -> None:
        blocks = [block for side in self._blocks for block in side]
        wait(blocks)
        self._homes = self._client.who_has(blocks)

    def _submit(self, function: Callable[..., Any], block: Future, *args: Any) -> Future:
        home = list(self._homes.get(block.key, ()))
        seat = {"workers": home, "allow_other_workers": True} if home else {}
        return self._client.submit(on_one_thread, function, block, *args, pure=False, **seat)

    def _map(self, function: Callable[..., Any], blocks: list[Future], *args: Any) -> list[Future]:
        self._homes = self._client.who_has(blocks)
        return [self._submit(function, block, *args) for block in blocks]

    def _send(self, arrays: tuple, block: Future) -> Any:
        """A task's argument, copied to the block's worker; other workers fetch it from there."""
        if sum(array.nbytes for array in arrays) <= _INLINE_BYTES:
            return arrays
        home = list(self._homes.get(block.key, ())) or None
        return self._client.scatter([arrays], home, hash=False, direct=True)[0]

    def _start(self, submit: Callable[[], list[Future]]) -> Callable[[], list]:
        """Submit one step, and return the function that waits for its results.

        What was sent to a lost worker is gone for good, so then the whole step is submitted again.
        """
        futures: list[Future] = []
        with suppress(*_LOSSES):
            futures = submit()

        def results() -> list:
            if futures:
                with suppress(*_LOSSES):
                    return self._client.gather(futures, direct=True)
            for _ in range(_RETRIES):
                with suppress(*_LOSSES):
                    return again()
            return again()

        def again() -> list:
            self._find_homes()
            return self._client.gather(submit(), direct=True)

        return results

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
        centres, precision, strengths, weights, shared = prior
        centres = centres if centres.any() else centres[:0]

        def submit() -> list[Future]:
            partners = self._send((table,), self._blocks[side][-1])
            return [
                self._submit(
                    _solve,
                    block,
                    partners,
                    self._send((centres[s], precision, strengths[s], weights[s], shared), block),
                    n_factors,
                    seed + s.start if draws.size else None,
                )
                for block, s in zip(self._blocks[side], self._spans[side], strict=True)
            ]

        errors = np.empty(len(means), np.float32)
        for span, solved in zip(self._spans[side], self._start(submit)(), strict=True):
            errors[span], means[span] = solved[:2]
            if draws.size:
                draws[span] = solved[2]
        return errors

    def start_scan(self, side: int, link: Link) -> None:
        def submit() -> list[Future]:
            blocks = self._blocks[1 - side]
            state = self._send((link.residuals,), blocks[0])
            for block, span in zip(blocks, self._spans[1 - side], strict=True):
                own = self._send((link.reach, link.precisions, link.weights[span]), block)
                state = self._submit(_scan, block, own, state, link.seed, span.start)
            return [state]

        self._scans[side] = link, self._start(submit)

    def finish_scan(self, side: int) -> None:
        link, results = self._scans.pop(side)
        link.residuals[:], *weights = results()[0]
        np.concatenate(weights, out=link.weights)

    def regrade(self, grade: Grading) -> None:
        self._blocks = [self._map(regraded, blocks, grade) for blocks in self._blocks]
        self._find_homes()
