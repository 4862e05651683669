"""Which columns of a frame or a file are keys, clocks and labels, and so no metrics."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

LABELS = ("label", "labels", "isanomaly", "anomaly", "anomalous", "isoutlier", "outlier")
ROW_KEYS = (
    *("timestamp", "date", "datetime", "ts", "createdat", "unixtime", "timegenerated", "host"),
    *("hostname", "server", "machine", "node", "instance", "pod", "device", "ip", "id", "index"),
    *("row", "unnamed0", "indexlevel0"),
)
_KEY_SUFFIX = re.compile(r"(?i:[\W_](id|timestamp|date|datetime|host|hostname|at))$|[a-z]I[dD]$")
_RATE = re.compile(r"(?i:[\W_]per[\W_])|[a-z]Per[A-Z]")
_CLOCK_WORD = re.compile(r"(?i:(^|[\W_])(time|timestamp|ts|epoch|unix)($|[\W_]))|[a-z]Time$")
_EPOCH_2000 = 946_684_800


@lru_cache(maxsize=2**16)
def _read_name(name: str) -> tuple[bool, bool, bool]:
    """Whether a name is that of a key, may be that of a clock, and is nothing but "time"."""
    plain = re.sub(r"[\W_]", "", name).lower()
    ends_as_key = bool(_KEY_SUFFIX.search(name)) and not _RATE.search(name)
    is_key = ends_as_key or plain in (*ROW_KEYS, *LABELS)
    return is_key, bool(_CLOCK_WORD.search(name)), plain in ("time", "epoch")


def is_identifier(name: str, first_numbers: Callable[[], Sequence[float]] = list) -> bool:
    """Whether a column says when, where or which, or holds labels: it is never scored.

    The name decides, except that only their values tell `event_time` from `response_time`.
    """
    is_key, may_be_clock, is_time = _read_name(name)
    if is_key or not may_be_clock:
        return is_key
    times = list(first_numbers())
    if times and _EPOCH_2000 < min(times) <= max(times) < 1.1 * min(times):
        return True
    return is_time and times == sorted(times)


def are_metric_names(names: list[str]) -> bool:
    """Whether distinct names are all those of metrics, whatever their columns hold."""
    # One string is a cheaper key than thousands, each of which would need hashing.
    return _are_metric_names("\0".join(names), len(names))


@lru_cache(maxsize=16)
def _are_metric_names(joined: str, count: int) -> bool:
    names = joined.split("\0")
    return len(set(names)) == len(names) == count and not any(any(_read_name(n)) for n in names)
