"""The CPU that kernels are compiled for, and the class of CPUs that share its vectors."""

from typing import NamedTuple

from numba import config
from numba.core.codegen import get_host_cpu_features


class Target(NamedTuple):
    """What `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` would say."""

    name: str
    features: str


_ALL = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
FEATURES = frozenset(_ALL.split(","))

_V2 = "+cx16,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2,+ssse3"
_V3 = f"{_V2},+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
_V4 = f"{_V3},+avx512bw,+avx512cd,+avx512dq,+avx512f,+avx512vl"
# By the widest vectors that a CPU has.
_CLASSES = {
    "+avx512f": Target("x86-64-v4", _V4),
    "+avx": Target("x86-64-v3", _V3),
    "+sse2": Target("x86-64-v2", _V2),
    "+neon": Target("generic", "+neon"),
}


def vector_class() -> Target | None:
    """The standard CPU with this one's vectors, if this one can run all of its code."""
    target = next((target for widest, target in _CLASSES.items() if widest in FEATURES), None)
    return target if target and FEATURES.issuperset(target.features.split(",")) else None
