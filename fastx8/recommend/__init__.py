"""Recommending items from ratings by matrix factorisation."""

from fastx8.recommend.recommender import Recommender, with_history
from fastx8.recommend.results import Factors, Recommendations, SimilarItems
from fastx8.recommend.scale import Scale
from fastx8.recommend.solvers.sweeps import Sweep
from fastx8.recommend.training_set import TrainingSet

__all__ = [
    "Factors",
    "Recommendations",
    "Recommender",
    "Scale",
    "SimilarItems",
    "Sweep",
    "TrainingSet",
    "with_history",
]
