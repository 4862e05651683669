"""A progress bar on stderr, shown only in a terminal and only once work proves long."""

import sys
import time
from collections.abc import Iterator

_PATIENCE_SECONDS = 0.5


def steps_with_progress(total: int, description: str, show: bool | None = None) -> Iterator[int]:
    """Yield 0 to total - 1. `show` forces the bar on from the start, or off."""
    steps = iter(range(total))
    if show is False or sys.stderr is None or not sys.stderr.isatty():
        yield from steps
        return
    deadline = time.monotonic() + (0 if show else _PATIENCE_SECONDS)
    done = 0
    while done < total and time.monotonic() < deadline:
        yield next(steps)
        done += 1
    if done < total:
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            yield from bar.track(steps, total=total, completed=done, description=description)
