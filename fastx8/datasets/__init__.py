"""Seeded generators of ratings, events, titles and server metrics. Nothing is downloaded."""

from fastx8.datasets.events import GeneratedEvents, make_events
from fastx8.datasets.fleet import GeneratedFleet, make_fleet
from fastx8.datasets.ratings import GeneratedRatings, make_ratings
from fastx8.datasets.servers import GeneratedMetrics, make_server_metrics
from fastx8.datasets.titles import make_titles

__all__ = [
    "GeneratedEvents",
    "GeneratedFleet",
    "GeneratedMetrics",
    "GeneratedRatings",
    "make_events",
    "make_fleet",
    "make_ratings",
    "make_server_metrics",
    "make_titles",
]
