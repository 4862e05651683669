"""Pieces of Dask graphs that both jobs use."""

from collections.abc import Callable, Sequence
from typing import Any

from dask import annotate, delayed
from distributed import Client, Future

from fastx8._kernels.runtime import thread_limit

_FAN_IN = 8


def on_one_thread(function: Callable[..., Any], *args: Any) -> Any:
    with thread_limit(1):  # Dask decides how many tasks share a machine
        return function(*args)


def task(function: Callable[..., Any], *args: Any) -> Any:
    return delayed(on_one_thread, name=function.__name__.strip("_"))(function, *args)


def merged(merge: Callable[..., Any], parts: list[Any]) -> Any:
    """One task for all `parts`, merged a few at a time so that no worker holds them all."""
    while len(parts) > 1:
        parts = [task(merge, *parts[n : n + _FAN_IN]) for n in range(0, len(parts), _FAN_IN)]
    return parts[0]


def spread_over(client: Client, calls: Sequence[tuple]) -> list[Future]:
    """Compute each (function, *args) on the workers in turn, one for each thread."""
    threads = [worker for worker, count in sorted(client.nthreads().items()) for _ in range(count)]
    tasks = []
    for number, call in enumerate(calls):
        # The choice is only a wish: Dask may move a task if that worker is gone or paused.
        workers = [threads[number % len(threads)]] if threads else None
        with annotate(workers=workers, allow_other_workers=True):
            tasks.append(task(*call))
    return client.compute(tasks, optimize_graph=False)


class Box:
    """Keeps Dask from taking a value apart."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unbox(box: Box) -> Any:
    return box.value


def shared(value: Any) -> Any:
    """One copy in the graph for all tasks. Scattered data would die with its worker."""
    return delayed(_unbox)(Box(value))
