"""The inputs of the demo: the course's own files, or generated data of the same shape."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import fastx8 as fx

# The course's example person, by movie id. Movie 355 was asked about, and not seen.
_EXAMPLE_MOVIES = (1, 98, 7, 12, 55, 64, 66, 69, 183, 225)
_EXAMPLE_RATINGS = (4.1, 4.5, 1.5, 4.7, 3, 5, 3.5, 5, 3, 3.8)
_EXAMPLE_ANSWERS = dict(zip(_EXAMPLE_MOVIES, _EXAMPLE_RATINGS, strict=True))


@dataclass
class AnomalySet:
    name: str
    X: np.ndarray
    X_val: np.ndarray
    y_val: Any


@dataclass
class Movies:
    """`trained` is the course's item and user factors, on which it checks the cost."""

    ratings: Any
    titles: dict[int, str]
    answers: dict[int, float]
    trained: list[np.ndarray] | None = None


def from_course(folder: Path) -> tuple[list[AnomalySet], Movies]:
    def table(file: str, variable: str) -> Any:
        return fx.read_table(folder / file, variable=variable)

    sets = []
    for name in ("ex8data1", "ex8data2"):
        held = table(f"{name}.mat", "Xval")
        sets.append(AnomalySet(name, table(f"{name}.mat", "X").X, held.X, held.labels))
    factors = [table("ex8_movieParams.mat", variable).X for variable in ("X", "Theta")]
    ratings = fx.read_ratings(folder / "ex8_movies.mat")
    return sets, Movies(ratings, fx.read_items(folder / "movie_ids.txt"), _EXAMPLE_ANSWERS, factors)


def generated() -> tuple[list[AnomalySet], Movies]:
    sets = []
    for name, n_rows, n_features in (("servers1", 300, 2), ("servers2", 1000, 11)):
        train = fx.datasets.make_server_metrics(n_rows, n_features, 0.02, random_state=0)
        held = fx.datasets.make_server_metrics(n_rows, n_features, 0.04, random_state=1)
        sets.append(AnomalySet(name, train.X, held.X, held.y))

    users, items, values = fx.datasets.make_ratings(n_users=900, n_items=1600, n_ratings=60_000)
    # The example person is a user with a usual number of ratings, who is kept out of the data.
    person = np.argsort(np.bincount(users), kind="stable")[450]
    is_person = users == person
    answers = dict(zip(items[is_person][:11].tolist(), values[is_person].tolist(), strict=False))
    ratings = fx.Ratings.from_arrays(users[~is_person], items[~is_person], values[~is_person])
    return sets, Movies(ratings, fx.datasets.make_titles(1600), answers)
