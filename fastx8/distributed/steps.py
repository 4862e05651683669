"""Steps of a fit: tasks beside their blocks, with arguments sent straight to the workers."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from distributed import Client, Future, wait

from fastx8.distributed.graphs import Box, on_one_thread

# Gets, for each block, the futures of the common box and of its own. Returns the futures it wants.
Step = Callable[[list[tuple[Future, Future]]], list[Future]]

_RETRIES = 4
_LOSSES = CancelledError, OSError, KeyError


class Steps:
    def __init__(self, client: Client, blocks: Sequence[Future]) -> None:
        self._client, self._blocks = client, blocks
        self._find_homes()

    def _find_homes(self) -> None:
        wait(self._blocks)
        self._homes = self._client.who_has(self._blocks)

    def _home(self, block: Future) -> str | None:
        return min(self._homes.get(block.key, ()), default=None)

    def submit(
        self, function: Callable[..., Any], block: Future, *args: Any, priority: int = 0
    ) -> Future:
        home = self._home(block)
        seat = {"workers": [home], "allow_other_workers": True} if home else {}
        return self._client.submit(
            on_one_thread, function, block, *args, pure=False, priority=priority, **seat
        )

    def run(self, step: Step, blocks: list[Future], common: Box, own: list[Box]) -> list:
        """Send the boxes to the blocks' workers, and return the results of the step.

        What was sent to a lost worker is gone for good, so then the whole step is run again.
        """
        for _ in range(_RETRIES):
            with suppress(*_LOSSES):
                return self._client.sync(self._run, step, blocks, common, own)
            self._find_homes()
        return self._client.sync(self._run, step, blocks, common, own)

    async def _run(self, step: Step, blocks: list[Future], common: Box, own: list[Box]) -> list:
        """On the client's event loop, where all tasks leave for the scheduler in one message."""
        client, residents, sent = self._client, defaultdict(list), {}
        for number, block in enumerate(blocks):
            residents[self._home(block)].append(number)

        async def send(home: str | None, numbers: list[int]) -> None:
            boxes = [common, *(own[number] for number in numbers)]
            first, *rest = await client.scatter(boxes, home, hash=False, direct=True)
            sent.update({n: (first, box) for n, box in zip(numbers, rest, strict=True)})

        await asyncio.gather(*(send(*each) for each in residents.items()))
        futures = step([sent[number] for number in range(len(blocks))])
        return await asyncio.gather(*(client.gather(future, direct=True) for future in futures))
