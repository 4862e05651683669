"""The CPU and memory that Linux control groups allow this process.

A container or a systemd slice may set a limit on the process's own group or on any above it.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_ROOT = Path("/")


def cpu_quota(root: Path = _ROOT) -> float:
    """The whole cores that the process may keep busy, or infinity."""
    quotas = [math.inf]
    for group in _groups("cpu", root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # the file is absent, or says "max"
                quota, period = map(int, " ".join((group / n).read_text() for n in names).split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return min(quotas)


def memory_limit(root: Path = _ROOT) -> float:
    """The bytes that the process may hold, or infinity."""
    limits = [math.inf]
    for group in _groups("memory", root):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # the file is absent, or says "max"
                limits.append(int((group / name).read_text()))
    return min(limits)


def _groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of the process's group and of all above it, in cgroups version 1 or 2."""
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        # Version 2 names no controllers, and keeps all of them in one tree.
        if not controllers or controller in controllers.split(","):
            tree = root / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(path.lstrip("/"))
            yield from (tree / folder for folder in (group, *group.parents))
