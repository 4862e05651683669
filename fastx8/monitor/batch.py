"""Rows as the monitor needs them: metrics, a host and a time each."""

from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from fastx8._base.lazy import pa, pc
from fastx8._kernels.arrays import read_only
from fastx8._kernels.monitor.sorting import sort_by_host
from fastx8.inputs import Keys, Table, as_ids, encode, from_numpy, parse_times, to_numpy

Host = str | int | None


@dataclass(frozen=True)
class Batch:
    """`seconds` count from 1970, with NaN for a blank. Without hosts, the one id is None."""

    table: Table
    seconds: np.ndarray
    codes: np.ndarray
    hosts: list[Host]

    @classmethod
    def of(cls, table: Table, times: Any = None, hosts: Any = None) -> "Batch":
        """`times` and `hosts` are for data that has no such columns."""
        for name, given, own in (("times", times, table.times), ("hosts", hosts, table.hosts)):
            if given is not None and own is not None:
                raise ValueError(f"the data has its own {name}; leave {name}= out")
            if given is not None and np.shape(given) != (len(table),):
                raise ValueError(f"{name} must have one value for each of {len(table):,} rows")
        if times is not None:
            parsed = parse_times(times)
            table = replace(table, times=parsed.values, zone=parsed.zone)
        if hosts is not None:
            table = replace(table, hosts=encode(as_ids(hosts, "hosts"), "hosts").sorted())
        if table.times is None:
            raise ValueError("a monitor needs times: name their column with time=, or pass times=")
        keys: Keys | None = table.hosts
        if keys is None:
            return cls(table, to_seconds(table.times), np.zeros(len(table), np.int32), [None])
        return cls(table, to_seconds(table.times), keys.codes, keys.ids.tolist())


def to_seconds(times: np.ndarray) -> np.ndarray:
    if times.dtype.kind != "M":
        if np.isfinite(times).any():
            raise ValueError(
                "the times only count, in an unknown unit; a monitor needs dates or Unix times"
            )
        return np.full(len(times), np.nan)
    seconds = times.astype("datetime64[us]", copy=False).view(np.int64) / 1e6
    seconds[np.isnat(times)] = np.nan
    return seconds


def to_times(seconds: np.ndarray) -> np.ndarray:
    """Undo `to_seconds`."""
    ticks = np.rint(np.nan_to_num(seconds) * 1e6).astype(np.int64).view("datetime64[us]")
    return np.where(np.isnan(seconds), np.datetime64("NaT", "us"), ticks)


def check_zone(time_zone: Any) -> None:
    if not isinstance(time_zone, str):
        raise TypeError(f"time_zone must be a name such as 'Europe/Paris'; got {time_zone!r}")
    try:
        ZoneInfo(time_zone)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"time_zone {time_zone!r} is no name such as 'Europe/Paris'") from None


def on_wall_clock(seconds: np.ndarray, zone: str) -> np.ndarray:
    """Times in UTC as a clock in `zone` shows them."""
    if zone == "UTC":
        return seconds
    whole = np.nan_to_num(seconds).astype(np.int64)
    local = pc.local_timestamp(from_numpy(whole).cast(pa.timestamp("s", zone)))
    return seconds + (to_numpy(local, np.int64) - whole)


def by_host(codes: np.ndarray, seconds: np.ndarray, n_hosts: int) -> tuple[np.ndarray, np.ndarray]:
    """Host h has the rows `order[bounds[h]:bounds[h + 1]]`, in time order. Blanks are left out."""
    order, bounds = np.empty(len(codes), np.int64), np.zeros(n_hosts + 2, np.int64)
    codes, latest = np.ascontiguousarray(codes, np.int32), np.full(n_hosts, -np.inf)
    sort_by_host(read_only(codes), read_only(seconds), order, bounds, latest)
    for host in np.flatnonzero(np.isnan(latest)):
        rows = order[bounds[host] : bounds[host + 1]]
        rows[:] = rows[np.argsort(seconds[rows], kind="stable")]
    return order[: bounds[-1]], bounds[:-1]
