"""A frame's metrics, as numbers."""

from typing import Any

import numpy as np

from fastx8.inputs import as_metrics


def frame_values(frame: Any) -> np.ndarray:
    return as_metrics(frame).X
