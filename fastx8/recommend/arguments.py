"""Ratings, events and pairs, from what `fit`, `update` and `predict` are given."""

from typing import Any

import numpy as np

from fastx8.inputs import ByUser, Columns, Events, Ratings, as_columns, split_pairs
from fastx8.recommend.factors import ITEMS, USERS
from fastx8.recommend.merging import codes_of
from fastx8.recommend.model import Model


def _named(frame: Columns, id_columns: list | None) -> list:
    return id_columns if id_columns and set(id_columns) <= set(frame.names or ()) else []


def as_ratings(X: Any, y: Any, name: str, id_columns: list | None = None) -> Ratings:
    if isinstance(X, Events):
        raise TypeError(f"{name} must be ratings here; got Events")
    if isinstance(X, Ratings):
        if y is not None:
            raise ValueError(f"{name} is a Ratings, which holds its own values; leave y out")
        return X
    if y is not None:
        users, items, columns = split_pairs(X, id_columns)
        ratings = Ratings.from_arrays(users, items, y)
        ratings.id_columns = columns
        return ratings
    frame = as_columns(X)
    if frame is not None:
        return Ratings.from_frame(X, *_named(frame, id_columns))
    raise TypeError(
        f"{name} must be a Ratings, a frame of ratings, or (user, item) pairs with their values "
        f"beside them; got a {type(X).__name__} alone. For a matrix, use Ratings.from_matrix, and "
        "for clicks or purchases, Events"
    )


def as_events(X: Any, y: Any, id_columns: list | None = None) -> Events:
    """From events, a frame of them, or (user, item) pairs with any counts `y`."""
    if isinstance(X, Ratings):
        raise TypeError("this model was fitted on Events; got Ratings")
    if isinstance(X, Events):
        if y is not None:
            raise ValueError("X is an Events, which holds its own counts; leave y out")
        return X
    frame = as_columns(X)
    if frame is not None and y is None:
        return Events.from_frame(X, *_named(frame, id_columns))
    return Events.from_arrays(*split_pairs(X, id_columns)[:2], counts=y)


def pair_codes(model: Model, pairs: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(pairs, ByUser):
        return codes_of(pairs, model.indexes)
    users, items, _ = split_pairs(pairs, model.id_columns)
    return model.indexes[USERS].find(users), model.indexes[ITEMS].find(items)
