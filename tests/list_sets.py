"""The public sets that lists are judged on, their protocols, and a plain NDCG."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

import fastx8 as fx
from tests.rating_sets import columns, shuffled_split
from tests.support import real_data

# The least NDCG with default settings.
FLOORS = {
    "Gowalla": 0.155,
    "Beauty, next item": 0.059,
    "MovieTweetings, tomorrow": 0.107,
    "Retail, tomorrow, new items": 0.092,
    "Retail, tomorrow, with repeats": 0.325,
    "ex8 movies, shuffled": 0.40,
    "ml-latest-small, shuffled": 0.32,
}


class Split(NamedTuple):
    train: fx.Ratings | fx.Events
    # Distinct rows of user and item: what a list should hold.
    wanted: pd.DataFrame
    n: int = 10
    repeats: bool = False

    @property
    def users(self):
        return np.unique(self.wanted.user)

    def lists_of(self, model, **options):
        return model.recommend(self.users, self.n, include_rated=self.repeats, **options)

    def scores(self, lists):
        """NDCG and recall of columns user, item and rank, averaged over all users who want any."""
        hits = pd.DataFrame({name: lists[name] for name in ("user", "item", "rank")})
        hits = hits.merge(self.wanted)
        sizes = self.wanted.groupby("user").size()
        discounts = 1 / np.log2(np.arange(2, self.n + 2))
        own_sizes = sizes[hits.user].to_numpy()
        gains = discounts[hits["rank"] - 1] / discounts.cumsum()[own_sizes.clip(max=self.n) - 1]
        return gains.sum() / sizes.size, (1 / own_sizes).sum() / sizes.size


def _split(train, test, **options):
    """From frames with the columns user and item, and any of rating and time."""
    wanted = test[["user", "item"]].drop_duplicates()
    if not options.get("repeats"):
        seen = wanted.merge(train[["user", "item"]].drop_duplicates(), how="left", indicator=True)
        wanted = wanted[seen["_merge"].to_numpy() == "left_only"]
    kind = fx.Ratings if "rating" in train else fx.Events
    return Split(kind.from_frame(train), wanted, **options)


def _tomorrow(table):
    is_early = table.time < table.time.sort_values().iloc[int(0.9 * len(table))]
    return table[is_early], table[~is_early]


@cache
def _retail():
    table = pd.read_csv(real_data() / "events/retail/online_retail.csv.gz")
    table = table[table.CustomerID.notna() & (table.Quantity > 0)]
    users, times = table.CustomerID.astype(int), pd.to_datetime(table.InvoiceDate)
    return _tomorrow(pd.DataFrame({"user": users, "item": table.StockCode, "time": times}))


@cache
def split(name):
    folder = real_data()
    if name == "Gowalla":
        parts = (pd.read_csv(folder / f"events/gowalla/{x}.csv.gz") for x in ("train", "test"))
        return _split(*parts, n=20)
    if name.startswith("Beauty"):
        table = pd.read_csv(
            folder / "events/beauty/events.csv.gz", header=0, names=["user", "item", "time"]
        )
        return _split(table[table.time < 0], table[table.time == 0])
    if name.startswith("Retail"):
        return _split(*_retail(), repeats=name.endswith("repeats"))
    if name.startswith("MovieTweetings"):
        file = folder / "ratings/movietweetings/ratings.dat"
        table = pd.read_csv(file, sep=":", header=None, usecols=[0, 2, 4, 6])
        train, test = _tomorrow(table.set_axis(["user", "item", "rating", "time"], axis=1))
        return _split(train, test[test.rating >= 8])
    parts = shuffled_split(columns(name.partition(",")[0]))
    train, test = (pd.DataFrame({"user": u, "item": i, "rating": r}) for u, i, r in parts)
    return _split(train, test[test.rating >= 4])
