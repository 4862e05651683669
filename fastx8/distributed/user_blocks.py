"""Blocks of whole users on Dask workers, as the ranking's fit reads them."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any

from distributed import Client, Future

from fastx8.distributed.graphs import merged, shared, task


def _apply(block: Any, function: Callable[..., Any], args: tuple) -> Any:
    return function(block, *args)


def _added(*parts: Any) -> Any:
    return reduce(add, parts)


class ClusterBlocks:
    """`UserBlocks` whose blocks are futures."""

    def __init__(self, client: Client, blocks: Sequence[Future]) -> None:
        self._client, self._blocks = client, blocks

    def _tasks(self, function: Callable[..., Any], args: tuple) -> list[Any]:
        common = shared(args)
        return [task(_apply, block, function, common) for block in self._blocks]

    def map(self, function: Callable[..., Any], *args: Any) -> "ClusterBlocks":
        return ClusterBlocks(self._client, self._client.compute(self._tasks(function, args)))

    def sum(self, function: Callable[..., Any], *args: Any) -> Any:
        return self._client.compute(merged(_added, self._tasks(function, args)), sync=True)
