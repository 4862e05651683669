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

    def plan(
        self, step: Step, blocks: list[Future], common: Box, own: list[Box]
    ) -> Callable[[int], Any]:
        """A function that waits for the step's n-th result. Its first call starts the step.

        What was sent to a lost worker is gone for good, so then the whole step starts again.
        """
        fetches: list[asyncio.Future] = []

        async def attempt(number: int) -> Any:
            if not fetches:
                # On the event loop, all the step's tasks leave for the scheduler in one message.
                fetches.extend(map(self._fetch, step(await self._send(blocks, common, own))))
            return await fetches[number]

        def result(number: int) -> Any:
            for _ in range(_RETRIES):
                with suppress(*_LOSSES):
                    return self._client.sync(attempt, number)
                fetches.clear()
                self._find_homes()
            return self._client.sync(attempt, number)

        return result

    def _fetch(self, future: Future) -> asyncio.Future:
        fetch = asyncio.ensure_future(self._client.gather(future, direct=True))
        # After a loss nobody waits for the other results, and asyncio would log their errors.
        fetch.add_done_callback(lambda done: done.cancelled() or done.exception())
        return fetch

    async def _send(self, blocks: list[Future], common: Box, own: list[Box]) -> list:
        """One message for each worker, as Dask's cost for a message is that of megabytes."""
        residents, sent = defaultdict(list), {}
        for number, block in enumerate(blocks):
            residents[self._home(block)].append(number)

        async def send(home: str | None, numbers: list[int]) -> None:
            boxes = [common, *(own[number] for number in numbers)]
            first, *rest = await self._client.scatter(boxes, home, hash=False, direct=True)
            sent.update({n: (first, box) for n, box in zip(numbers, rest, strict=True)})

        await asyncio.gather(*(send(*each) for each in residents.items()))
        return [sent[number] for number in range(len(blocks))]
