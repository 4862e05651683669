"""A detector's settings, once they are checked."""

from dataclasses import dataclass

MAX_COMPONENTS = 1024


@dataclass(frozen=True)
class DetectorSettings:
    full: bool
    n_components: int
    shrinkage: float | None
    trim: float
    seed: int
    plain: bool  # whether columns are taken as they are, and categories ignored
    pooling: float
    n_iter: int
