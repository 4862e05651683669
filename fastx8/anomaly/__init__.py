"""Gaussian anomaly detection for real metrics.

`GaussianDetector` and `select_detector` are the ways in. Other packages build on these as well:

- Rows that lie elsewhere are fitted as a `RowSource` of `MetricRows`, and tuned to with
  `tune_on_scores` as partitions of `LabelledScores`.
- `ScoreDistribution` turns distances into severities.
- `marginal_log_density`, `describe` and `anomaly_mask` serve plots and commands.
"""

from fastx8.anomaly.detector import GaussianDetector, marginal_log_density, tune_on_scores
from fastx8.anomaly.distribution import ScoreDistribution
from fastx8.anomaly.explanation import Explanation, describe
from fastx8.anomaly.labels import anomaly_mask, as_column
from fastx8.anomaly.rows import MetricRows, RowSource, spread_positions
from fastx8.anomaly.search import LabelledScores, Threshold
from fastx8.anomaly.selection import select_detector
from fastx8.anomaly.thresholds import ThresholdCurve, select_threshold, threshold_curve

__all__ = [
    "Explanation",
    "GaussianDetector",
    "LabelledScores",
    "MetricRows",
    "RowSource",
    "ScoreDistribution",
    "Threshold",
    "ThresholdCurve",
    "anomaly_mask",
    "as_column",
    "describe",
    "marginal_log_density",
    "select_detector",
    "select_threshold",
    "spread_positions",
    "threshold_curve",
    "tune_on_scores",
]
