"""Seeded generators of ratings, events, titles and server metrics. Nothing is downloaded."""

from fastx8.datasets.events import GeneratedEvents, make_events
from fastx8.datasets.ratings import GeneratedRatings, make_ratings
from fastx8.datasets.servers import GeneratedMetrics, make_server_metrics
from fastx8.datasets.titles import make_titles

__all__ = [
    "GeneratedEvents",
    "GeneratedMetrics",
    "GeneratedRatings",
    "make_events",
    "make_ratings",
    "make_server_metrics",
    "make_titles",
]
