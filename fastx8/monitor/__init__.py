"""Watching hosts over time: baselines, alerts and incidents."""

from fastx8.monitor.evaluation import AlertQuality, alert_quality
from fastx8.monitor.monitor import Monitor, merge_monitors, split_monitor
from fastx8.monitor.results import Bands, Incident, Incidents, Reason, Watched

__all__ = [
    "AlertQuality",
    "Bands",
    "Incident",
    "Incidents",
    "Monitor",
    "Reason",
    "Watched",
    "alert_quality",
    "merge_monitors",
    "split_monitor",
]
