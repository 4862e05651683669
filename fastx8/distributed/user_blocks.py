"""Blocks of whole users on Dask workers, as the ranking's fit reads them."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any

from distributed import Client, Future

from fastx8.distributed.graphs import Box, merged, shared, task
from fastx8.distributed.steps import Step


def _apply(block: Any, function: Callable[..., Any], args: Box) -> Any:
    return function(block, *args.value)


def _added(*parts: Any) -> Any:
    return reduce(add, parts)


class ClusterBlocks:
    """`UserBlocks` whose blocks are futures."""

    def __init__(self, client: Client, blocks: Sequence[Future]) -> None:
        self._client, self._blocks = client, blocks

    def map(self, function: Callable[..., Any], *args: Any) -> "ClusterBlocks":
        # The arguments go into the graph, so that Dask can make a lost block again.
        common = shared(Box(args))
        tasks = [task(_apply, block, function, common) for block in self._blocks]
        return ClusterBlocks(self._client, self._client.compute(tasks))

    def sum(self, function: Callable[..., Any], *args: Any) -> Any:
        parts: dict[int, Future] = {}

        def start(submit: Callable, number: int, common: Future, own: Future) -> list[Future]:
            parts[number] = submit(_apply, function, common)
            if number < len(self._blocks) - 1:
                return []
            total = merged(_added, [parts.pop(n) for n in range(number + 1)])
            return [self._client.compute(total) if number else total]

        return Step(self._client, self._blocks, start, Box(args)).result(-1)
