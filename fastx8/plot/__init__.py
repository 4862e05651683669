"""Pictures. Each function draws on the Matplotlib axes `ax`, or on new ones, and returns them."""

from fastx8.plot.anomaly import anomalies, contours, elbow, scatter
from fastx8.plot.anomaly_scores import explanation, scores, threshold_curve
from fastx8.plot.monitor import incidents
from fastx8.plot.ratings import cost_history, rating_matrix

__all__ = [
    "anomalies",
    "contours",
    "cost_history",
    "elbow",
    "explanation",
    "incidents",
    "rating_matrix",
    "scatter",
    "scores",
    "threshold_curve",
]
