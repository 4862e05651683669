"""Recommending items from ratings or events."""

from fastx8.recommend.item_filter import ItemFilter
from fastx8.recommend.recommender import Recommender, with_history
from fastx8.recommend.results import (
    Factors,
    IndexVectors,
    LikelyUsers,
    Reasons,
    Recommendations,
    SimilarItems,
)
from fastx8.recommend.scale import Scale
from fastx8.recommend.signals.history import History, UserBlocks
from fastx8.recommend.solvers.sweeps import Sweep
from fastx8.recommend.training import BlockedEvents
from fastx8.recommend.training_set import TrainingSet

__all__ = [
    "BlockedEvents",
    "Factors",
    "History",
    "IndexVectors",
    "ItemFilter",
    "LikelyUsers",
    "Reasons",
    "Recommendations",
    "Recommender",
    "Scale",
    "SimilarItems",
    "Sweep",
    "TrainingSet",
    "UserBlocks",
    "with_history",
]
