"""What `--scheduler` does. The paths must be the same on every machine of the cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fastx8 as fx
from fastx8.cli.inputs import TableOptions
from fastx8.cli.interactions import InteractionOptions
from fastx8.cli.output import note, working

if TYPE_CHECKING:
    from fastx8.recommend import Recommender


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


def fit_detector(
    address: str, detector: Any, settings: dict[str, Any], data: Path, reading: TableOptions
) -> Any:
    """Fit `detector`, or else select one. With labels, learn from the normal rows; tune on all."""
    from fastx8.inputs import find_schema

    if any(value is not None for value in reading.file_options().values()):
        raise ValueError("with --scheduler, only the columns' names can be given for reading")
    with _client(address) as client, working("Fitting on the cluster"):
        frame = _read_parquet(data)
        schema = find_schema(frame.head(10_000), **reading.roles())
        assert schema is not None
        if schema.value is not None:
            raise ValueError("--scheduler needs a column for each metric; pivot the table first")
        label = schema.label
        rows = frame if label is None else frame[frame[label] == 0]
        if label is not None:
            note(f"Learning from the rows where {label} is 0.")
        if detector is None:
            detector = fx.distributed.select_detector(rows, client, schema=schema, **settings)
        else:
            fx.distributed.fit_detector(detector, rows, client, schema=schema)
        if label is None or "contamination" in settings:
            return detector
        return fx.distributed.tune_detector(detector, frame, frame[label], client)


def fit_recommender(
    address: str, recommender: "Recommender", data: Path, reading: InteractionOptions
) -> None:
    from fastx8.inputs import as_columns

    unused = reading.file_options() | {"rows": reading.rows, "ignore": reading.ignore}
    if names := [name for name, value in unused.items() if value is not None]:
        raise ValueError(f"--scheduler reads Parquet columns as they are, so leave out {names[0]}=")
    with _client(address) as client:
        frame = _read_parquet(data)
        columns, cluster = as_columns(frame.head(0)), fx.distributed
        events = reading.wants_events() or (columns is not None and reading.are_events(columns))
        partition = cluster.partition_events if events else cluster.partition_ratings
        parts = partition(frame, client, **reading.roles(events))
        note(f"Spread {len(parts):,} {'events' if events else 'ratings'} over the workers.")
        cluster.fit_recommender(recommender, parts)


def recommend(
    address: str, recommender: "Recommender", ratings: Path, folder: Path, options: dict[str, Any]
) -> None:
    with _client(address) as client, working("Recommending on the cluster"):
        n_rows = fx.distributed.recommend_to_parquet(
            recommender, _read_parquet(ratings), folder.absolute(), client=client, **options
        )
    note(f"Wrote {n_rows:,} recommendations to the folder {folder}.")
