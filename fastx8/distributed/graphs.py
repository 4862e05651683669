"""Putting one value into a Dask graph for many tasks."""

from typing import Any

from dask import delayed


class _Box:
    """Keeps Dask from taking a value apart."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unbox(box: _Box) -> Any:
    return box.value


def shared(value: Any) -> Any:
    """One copy in the graph for all tasks. Scattered data would die with its worker."""
    return delayed(_unbox)(_Box(value))
