"""Python threads for work that releases the GIL, such as decoding and copying columns."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastx8._kernels.runtime.threads import thread_count

Task = TypeVar("Task")
Result = TypeVar("Result")

# Starting threads takes longer than converting fewer cells.
_THREADED_CELLS = 2**17


def in_threads(work: Callable[[Task], Result], tasks: Sequence[Task], n_cells: int) -> list[Result]:
    """Each task's result. The threads end with the call, so a forked child misses none."""
    n_threads = min(thread_count(), len(tasks))
    if n_cells < _THREADED_CELLS or n_threads < 2:
        return list(map(work, tasks))
    results: dict[int, Result] = {}
    queue = enumerate(tasks)

    def drain() -> None:
        try:
            for number, task in queue:
                results[number] = work(task)
        finally:
            deque(queue, 0)  # after an error, the other threads stop too

    # This thread works too: a new one must first fill a memory pool of its own.
    with ThreadPoolExecutor(n_threads - 1) as pool:
        helpers = [pool.submit(drain) for _ in range(n_threads - 1)]
        drain()
        for helper in helpers:
            helper.result()
    return [results[number] for number in range(len(tasks))]
