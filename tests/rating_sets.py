"""The public rating sets as plain columns, and the protocol that splits them."""

from functools import cache

import numpy as np
import pandas as pd
import scipy.io

from fastx8 import Ratings
from tests.support import real_data

NAMES = ["ex8 movies", "ml-latest-small", "MovieTweetings", "Jester"]


@cache
def columns(name):
    """(users, items, values), in the order of the file."""
    folder = real_data()
    if name == "ex8 movies":
        course = scipy.io.loadmat(folder / "ex8" / "ex8_movies.mat")
        items, users = np.nonzero(course["R"])
        return users, items, course["Y"][items, users].astype(float)
    if name == "Jester":
        wide = pd.read_csv(folder / "ratings/jester/jester-data-1.csv.gz", header=None).values[
            :, 1:
        ]
        users, items = np.nonzero(wide != 99)
        return users, items, wide[users, items]
    if name == "MovieTweetings":
        file = folder / "ratings/movietweetings/ratings.dat"
        table = pd.read_csv(file, sep=":", header=None, usecols=[0, 2, 4])
    else:
        table = pd.read_csv(folder / "ratings" / name / "ratings.csv")
    users, items, values = (table.iloc[:, n].to_numpy() for n in range(3))
    return users, items, values.astype(float)


def shuffled_split(data, train_share=0.8):
    """Training and test columns: a shuffle with seed 0, cut once."""
    order = np.random.default_rng(0).permutation(len(data[0]))
    parts = np.split(order, [int(train_share * order.size)])
    return [tuple(column[part] for column in data) for part in parts]


def split_ratings(name):
    return [Ratings.from_arrays(*part) for part in shuffled_split(columns(name))]
