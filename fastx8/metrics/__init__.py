"""Splitting ratings or events, and measuring a recommender on those held out."""

from fastx8.metrics.errors import CrossValidation, RatingErrors, cross_validate, rating_errors
from fastx8.metrics.ranking import ListScores, RankingScores, ranking_scores
from fastx8.metrics.splits import k_folds, random_split, time_split, train_test_split, user_split

__all__ = [
    "CrossValidation",
    "ListScores",
    "RankingScores",
    "RatingErrors",
    "cross_validate",
    "k_folds",
    "random_split",
    "ranking_scores",
    "rating_errors",
    "time_split",
    "train_test_split",
    "user_split",
]
