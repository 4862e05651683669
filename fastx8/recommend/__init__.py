"""Recommending items from ratings by matrix factorisation."""

from fastx8.recommend.recommender import Recommender
from fastx8.recommend.results import Factors, Recommendations, SimilarItems
from fastx8.recommend.training import Sweep
from fastx8.textbook.objective import check_gradient, cost_and_gradient

__all__ = [
    "Factors",
    "Recommendations",
    "Recommender",
    "SimilarItems",
    "Sweep",
    "check_gradient",
    "cost_and_gradient",
]
