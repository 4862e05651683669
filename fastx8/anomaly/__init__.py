"""Gaussian anomaly detection: the textbook's steps, and a detector for real metrics."""

from fastx8.anomaly.detector import GaussianDetector
from fastx8.anomaly.explanation import Explanation
from fastx8.anomaly.selection import select_detector
from fastx8.anomaly.thresholds import Threshold, ThresholdCurve, select_threshold, threshold_curve
from fastx8.textbook.gaussians import (
    PrincipalComponents,
    estimate_gaussian,
    gaussian_density,
    log_density,
    principal_components,
)

__all__ = [
    "Explanation",
    "GaussianDetector",
    "PrincipalComponents",
    "Threshold",
    "ThresholdCurve",
    "estimate_gaussian",
    "gaussian_density",
    "log_density",
    "principal_components",
    "select_detector",
    "select_threshold",
    "threshold_curve",
]
