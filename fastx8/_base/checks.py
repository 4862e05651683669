"""Checks on settings. Errors name the argument, the value found and what is allowed."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastx8._kernels.arrays import read_only as read_only
from fastx8._kernels.cgroups import memory_limit


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def check_flag(name: str, value: Any) -> bool:
    """True or False. Any other value is refused, since "no" would count as true."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def check_integer(name: str, value: Any, low: int = 1, high: int = 2**63 - 1) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise TypeError(f"{name} must be an integer; got {value!r}")
    if not low <= int(value) <= high:
        need = f"at least {low}" if int(value) < low else f"at most {high:,}"
        raise ValueError(f"{name} must be {need}; got {value!r}")
    return int(value)


def check_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, open_low: bool = False
) -> float:
    """A finite number from `low` to `high`; `open_low` leaves `low` itself out."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number; got {value!r}")
    number = float(value)
    if not (math.isfinite(number) and low <= number <= high) or (open_low and number == low):
        span = f"{'(' if open_low else '['}{low:g}, {high:g}]"
        raise ValueError(f"{name} must be a finite number in {span}; got {value!r}")
    return number


def check_threads(n_threads: Any) -> int | None:
    return None if n_threads is None else check_integer("n_threads", n_threads)


def check_seed(random_state: Any) -> int:
    """The seed to use: None draws a fresh one."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**63))
    return check_integer("random_state", random_state, low=0)


def require_memory(n_bytes: float, request: str) -> None:
    """Refuse a request that cannot fit in the process's memory, before allocating any."""
    if n_bytes < 2**28:
        return
    import psutil

    total = min(psutil.virtual_memory().total, memory_limit())
    if n_bytes > total:
        raise ValueError(
            f"{request} needs {n_bytes / 1e9:,.1f} GB of memory; "
            f"this process may use {total / 1e9:.1f}"
        )
