"""What `--scheduler` does. The paths must be the same on every machine of the cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import fastx8 as fx
from fastx8.cli.inputs import RatingsOptions, TableOptions, listed
from fastx8.cli.output import note, working


@contextmanager
def _client(address: str) -> Iterator[Any]:
    import_module("fastx8.distributed")  # says what to install if Dask is missing
    from distributed import Client

    with working(f"Connecting to {address}"):
        client = Client(address)
    with client:
        yield client


def _read_parquet(path: Path) -> Any:
    import dask.dataframe

    from fastx8.io import open_file

    with open_file(path) as file:
        if file.format != "parquet" or not file.parts:
            raise file.error("--scheduler needs a Parquet file, or a folder of them")
        return dask.dataframe.read_parquet([str(part.absolute()) for part in file.parts])


def fit_detector(address: str, detector: Any, data: Path, reading: TableOptions, tune: bool) -> Any:
    """With labels, learn from the normal rows and tune on all."""
    from fastx8.inputs import find_schema

    with _client(address) as client, working("Fitting on the cluster"):
        frame = _read_parquet(data)
        names = list(frame.columns)
        schema = find_schema(frame.head(10_000), **reading.roles())
        label = schema and schema.label
        unscored = [*listed(reading.carry), *filter(None, [label])]
        for name in {*unscored, *listed(reading.features)} - {*names}:
            raise ValueError(f"{data}: found no column {name!r}; the columns are {names}")
        X = frame[listed(reading.features) or [name for name in names if name not in unscored]]
        if label is None:
            return fx.distributed.fit_detector(detector, X, client)
        note(f"Learning from the rows where {label} is 0.")
        fx.distributed.fit_detector(detector, X[frame[label] == 0], client)
        return fx.distributed.tune_detector(detector, X, frame[label], client) if tune else detector


def fit_recommender(address: str, recommender: Any, data: Path, reading: RatingsOptions) -> None:
    columns = {role: getattr(reading, role) for role in ("user", "item", "rating", "timestamp")}
    if reading != RatingsOptions(**columns):
        raise ValueError("with --scheduler, only the columns' names can be given for reading")
    with _client(address) as client:
        fx.distributed.fit_recommender(recommender, _read_parquet(data), client, **columns)


def recommend(
    address: str, recommender: Any, ratings: Path, folder: Path, options: dict[str, Any]
) -> None:
    with _client(address) as client, working("Recommending on the cluster"):
        n_rows = fx.distributed.recommend_to_parquet(
            recommender, _read_parquet(ratings), folder.absolute(), client=client, **options
        )
    note(f"Wrote {n_rows:,} recommendations to the folder {folder}.")
