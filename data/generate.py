"""Write this folder's sample files again: python data/generate.py"""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fastx8.datasets import make_fleet, make_ratings, make_server_metrics, make_titles


def write(name: str, columns: dict[str, Iterable]) -> None:
    with open(Path(__file__).with_name(name), "w", encoding="utf-8", newline="") as file:
        rows = zip(*columns.values(), strict=True)
        csv.writer(file, lineterminator="\n").writerows([list(columns), *rows])


def metrics(day: str, n_rows: int, anomaly_fraction: float, seed: int) -> dict[str, Iterable]:
    X, y, names = make_server_metrics(n_rows, 8, anomaly_fraction, seed)
    minutes = np.datetime64(day, "m") + np.arange(n_rows)
    values = {name: [f"{x:.4g}" for x in column] for name, column in zip(names, X.T, strict=True)}
    return {"timestamp": minutes, "host": ["web-1"] * n_rows, **values, "label": y}


def write_fleet() -> None:
    fleet = make_fleet(n_hosts=3, n_days=25, step_seconds=900)
    times = fleet.times.astype("datetime64[m]")
    is_live = times >= times[0] + np.timedelta64(22, "D")
    for name, rows in (("fleet_history.csv", ~is_live), ("fleet_live.csv", is_live)):
        columns = zip(fleet.feature_names, fleet.X[rows].T, strict=True)
        values = {metric: [f"{x:.4g}" for x in column] for metric, column in columns}
        write(name, {"timestamp": times[rows], "host": fleet.hosts[rows], **values})


if __name__ == "__main__":
    users, items, stars = make_ratings(n_users=200, n_items=150, n_ratings=8000)
    write("ratings.csv", {"userId": users + 1, "movieId": items + 1, "rating": stars.astype(int)})
    write("movies.csv", {"movieId": range(1, 151), "title": make_titles(150).values()})
    normal = metrics("2025-03-01", n_rows=1440, anomaly_fraction=0, seed=0)
    del normal["label"]
    write("metrics.csv", normal)
    write("metrics_labelled.csv", metrics("2025-03-02", n_rows=600, anomaly_fraction=0.04, seed=1))
    write_fleet()
