"""Steps of a fit: tasks beside their blocks, with arguments sent straight to the workers."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from itertools import cycle
from typing import Any

from distributed import Client, Future

from fastx8.distributed.graphs import Box, on_one_thread

# Starts one block's tasks. It gets a function that submits a task beside that block, the block's
# number, and the futures of the common box and of the block's own. It returns the futures it wants.
BlockStep = Callable[[Callable[..., Future], int, Future, Future], list[Future]]

_RETRIES = 4
_LOSSES = CancelledError, OSError, KeyError
# Dask would wait 30 s for a worker that has gone, so a waiting step asks who is left this often.
_POLL_SECONDS = 0.5


class Step:
    """One task or more for each block. The first call of `result` starts them.

    What was sent to a worker is lost with it, so if one leaves or pauses, the step starts again.
    """

    def __init__(
        self,
        client: Client,
        blocks: Sequence[Future],
        start: BlockStep,
        common: Box,
        own: list[Box] | None = None,
    ) -> None:
        for block in blocks:
            if not block.done():
                block.exception()  # waits; Dask's own `wait` needs the client to be the default one
        self._client, self._blocks, self._start = client, blocks, start
        self._common, self._own = common, own or [Box(None)] * len(blocks)
        self._homes: list[str] = []
        self._fetches: list[list[asyncio.Future]] = []

    def result(self, block: int, number: int = 0) -> Any:
        """Wait for one of the futures that a block's `start` returned."""
        for _ in range(_RETRIES):
            with suppress(*_LOSSES):
                return self._client.sync(self._watched, block, number)
            self._fetches = []
        return self._client.sync(self._attempt, block, number)

    async def _running(self) -> list[str]:
        return sorted(await self._client.scheduler.ncores_running())

    async def _watched(self, block: int, number: int) -> Any:
        attempt = asyncio.ensure_future(self._attempt(block, number))
        while not (await asyncio.wait([attempt], timeout=_POLL_SECONDS))[0]:
            if not set(self._homes) <= set(await self._running()):
                attempt.cancel()
                raise OSError("a worker has left or paused")
        return attempt.result()

    async def _attempt(self, block: int, number: int) -> Any:
        if not self._fetches:
            self._homes = []
            self._homes = await self._find_homes()
            boxes = await self._send()
            # On the event loop, all the step's tasks leave for the scheduler in one message.
            self._fetches = [
                [*map(self._fetch, self._start(partial(self._submit, n), n, *boxes[n]))]
                for n in range(len(self._blocks))
            ]
        return await self._fetches[block][number]

    async def _find_homes(self) -> list[str]:
        """For each block, a running worker that holds it, or else any running worker."""
        while not (running := await self._running()):
            await asyncio.sleep(_POLL_SECONDS)
        holders, others = await self._client.who_has(self._blocks), cycle(running)
        return [
            min(set(holders.get(block.key, ())) & set(running), default=None) or next(others)
            for block in self._blocks
        ]

    async def _send(self) -> dict[int, tuple[Future, Future]]:
        """One message for each worker, as Dask's cost for a message is that of megabytes."""
        residents, sent = defaultdict(list), {}
        for number, home in enumerate(self._homes):
            residents[home].append(number)

        async def send(home: str, numbers: list[int]) -> None:
            boxes = [self._common, *(self._own[number] for number in numbers)]
            first, *rest = await self._client.scatter(boxes, home, hash=False, direct=True)
            sent.update({n: (first, box) for n, box in zip(numbers, rest, strict=True)})

        await asyncio.gather(*(send(*each) for each in residents.items()))
        return sent

    def _submit(self, block: int, function: Callable, *args: Any, priority: int = 0) -> Future:
        return self._client.submit(
            on_one_thread,
            function,
            self._blocks[block],
            *args,
            workers=[self._homes[block]],
            allow_other_workers=True,
            priority=priority,
            pure=False,
        )

    def _fetch(self, future: Future) -> asyncio.Future:
        fetch = asyncio.ensure_future(self._client.gather(future, direct=True))
        # After a loss nobody waits for the other results, and asyncio would log their errors.
        fetch.add_done_callback(lambda done: done.cancelled() or done.exception())
        return fetch
