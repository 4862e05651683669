"""The state of every host, in arrays that the kernels change in place."""

from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np

from fastx8._base.checks import require_memory
from fastx8._kernels.arrays import aligned_zeros
from fastx8._kernels.monitor.clock import FORGET_SECONDS, FORGET_STEPS
from fastx8._kernels.monitor.records import DAY, HOST, METRICS, MINUTE, N_HOURS, N_SLOTS, SILENT
from fastx8._kernels.runtime.groups import grouped, n_groups, ungrouped
from fastx8.monitor.batch import Host

# Lengths that divide an hour, or a day into whole hours.
_SLOT_SECONDS = MINUTE * np.array([5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440])
# The shape for one host and metric, the type, and the value for a host with no rows.
_CYCLES = (
    ("daily", N_SLOTS, np.float32, np.nan),
    ("streaks", N_SLOTS, np.int8, 0),
    ("hours", N_HOURS, np.float32, np.nan),
)
_NAMES = ("hosts", "metrics", *(cycle[0] for cycle in _CYCLES))


def _allocate(n_hosts: int, n_metrics: int) -> list[np.ndarray]:
    cycles = [np.zeros((n_hosts, length, n_metrics), dtype) for _, length, dtype, _ in _CYCLES]
    metrics = aligned_zeros(n_hosts, n_groups(n_metrics), dtype=METRICS)
    return [np.zeros(n_hosts, HOST), metrics, *cycles]


@dataclass
class Fleet:
    """Host `ids[code]` has row `code` of each array. The arrays may have spare rows after those."""

    ids: list[Host]
    arrays: list[np.ndarray]
    _codes: dict[str, int] = field(init=False)

    def __post_init__(self) -> None:
        # A file's host "7" is a number in one batch, and text in a batch that also has "web".
        self._codes = {str(host): code for code, host in enumerate(self.ids)}

    @classmethod
    def empty(cls, n_metrics: int) -> "Fleet":
        return cls([], _allocate(0, n_metrics))

    @classmethod
    def joined(cls, fleets: "list[Fleet]") -> "Fleet":
        parts = ([array[: len(fleet.ids)] for array in fleet.arrays] for fleet in fleets)
        fleet = cls(
            [host for fleet in fleets for host in fleet.ids],
            [np.concatenate(arrays) for arrays in zip(*parts, strict=True)],
        )
        if len(fleet._codes) < len(fleet.ids):
            raise ValueError("the monitors have hosts in common")
        return fleet

    def take(self, codes: Any) -> "Fleet":
        """A copy of some hosts."""
        codes = np.asarray(codes, np.intp)
        return Fleet([self.ids[code] for code in codes], [array[codes] for array in self.arrays])

    @property
    def hosts(self) -> np.ndarray:
        return self.arrays[0][: len(self.ids)]

    @property
    def n_metrics(self) -> int:
        return self.arrays[2].shape[2]

    def counters(self, codes: np.ndarray | slice) -> np.ndarray:
        """Which metrics of some hosts are counters, as (hosts, metrics)."""
        return ungrouped(self.arrays[1]["is_counter"][: len(self.ids)][codes], self.n_metrics) > 0

    def find(self, hosts: list[Host]) -> np.ndarray:
        """Each host's code, or -1."""
        return np.fromiter(map(self._codes.get, map(str, hosts), repeat(-1)), np.int64, len(hosts))

    def add(self, hosts: list[Host], steps: Any, counters: np.ndarray, kept: np.ndarray) -> None:
        """Make room for new hosts, first in the place of any long gone, except for those `kept`."""
        known = self.hosts
        unheard = known["last"].max(initial=0) - known["last"]
        is_gone = unheard > np.maximum(FORGET_SECONDS, FORGET_STEPS * known["usual_gap"])
        is_gone[kept] = False
        codes = np.flatnonzero(is_gone)[: len(hosts)].tolist()
        n_hosts = len(self.ids) + len(hosts) - len(codes)
        self._reserve(n_hosts)
        for code in codes:
            del self._codes[str(self.ids[code])]
        codes += range(len(self.ids), n_hosts)
        self.ids += [None] * (n_hosts - len(self.ids))
        for code, host in zip(codes, hosts, strict=True):
            self.ids[code], self._codes[str(host)] = host, code
        for array, blank in zip(self.arrays, (0, 0, *(c[3] for c in _CYCLES)), strict=True):
            array[codes] = blank
        slots = np.minimum(np.searchsorted(_SLOT_SECONDS, 0.9 * steps), len(_SLOT_SECONDS) - 1)
        self.hosts["usual_gap"][codes] = steps
        self.hosts["slot_seconds"][codes] = _SLOT_SECONDS[slots]
        self.arrays[1]["is_counter"][codes] = grouped(counters)

    def _reserve(self, n_hosts: int) -> None:
        room, n_metrics = len(self.arrays[0]), self.n_metrics
        if n_hosts > room:
            room = max(n_hosts, room + room // 4)
            size = sum(array.nbytes for array in _allocate(1, n_metrics))
            require_memory(room * size, f"watching {n_hosts:,} hosts of {n_metrics:,} metrics")
            old, self.arrays = self.arrays, _allocate(room, n_metrics)
            for array, values in zip(self.arrays, old, strict=True):
                array[: len(values)] = values

    def to_state(self) -> dict[str, Any]:
        """Plain arrays: a record's fields are saved one by one, under their names."""
        state: dict[str, Any] = {"host_ids": list(self.ids)}
        for name, array in zip(_NAMES, self.arrays, strict=True):
            for key, view in _fields(name, array[: len(self.ids)]):
                state[key] = ungrouped(view, self.n_metrics) if name == "metrics" else view.copy()
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Fleet":
        ids, shape = state["host_ids"], np.shape(state["daily"])
        if not isinstance(ids, list) or not all(isinstance(host, Host) for host in ids):
            raise ValueError("its hosts are not a list of names")
        if len(shape) != 3 or shape[:2] != (len(ids), N_SLOTS) or not all(shape):
            raise ValueError("its daily cycles do not fit its hosts")
        fleet = cls(ids, _allocate(len(ids), shape[2]))
        for name, array in zip(_NAMES, fleet.arrays, strict=True):
            for key, view in _fields(name, array):
                values = grouped(np.asarray(state[key])) if name == "metrics" else state[key]
                if np.shape(values) != view.shape:
                    raise ValueError(f"{key!r} has the wrong shape")
                view[...] = values
        hosts, incidents = fleet.hosts, fleet.hosts["incident"]
        blamed = np.append(incidents["metrics"], incidents["fault_metric"])
        if not (
            len(fleet._codes) == len(ids)
            and np.isin(hosts["slot_seconds"], _SLOT_SECONDS).all()
            and all(np.isfinite(hosts[name]).all() for name in HOST.names[:-1])  # type: ignore[index]
            and (np.abs(hosts["hour"] - hosts["last"] / 3600) < 1e9).all()
            and ((hosts["usual_gap"] > 0) & (hosts["usual_gap"] < 1e6 * DAY)).all()
            and ((blamed >= -1) & (blamed < shape[2])).all()
            and ((incidents["kind"] >= 0) & (incidents["kind"] < SILENT)).all()
        ):
            raise ValueError("its hosts' state is out of range")
        return fleet


def _fields(name: str, array: np.ndarray) -> list[tuple[str, np.ndarray]]:
    if array.dtype.names is None:
        return [(name, array)]
    return [pair for key in array.dtype.names for pair in _fields(f"{name}.{key}", array[key])]
