"""Generated files for the benchmarks of the readers and the command line."""

import polars as pl

from fastx8.datasets import make_ratings, make_server_metrics

# Users and items, by the number of ratings.
RATING_SHAPES = {1000: (50, 100), 1_000_000: (6000, 3700), 10_000_000: (70_000, 10_700)}


def _write(frame, path):
    (frame.write_parquet if path.suffix == ".parquet" else frame.write_csv)(path)
    return path


def ratings_file(path, n_ratings, ids="integer"):
    columns = make_ratings(*RATING_SHAPES[n_ratings], n_ratings)
    frame = pl.DataFrame(dict(zip(("userId", "movieId", "rating"), columns, strict=True)))
    if ids == "string":
        frame = frame.with_columns(
            userId=pl.format("user{}", "userId"), movieId=pl.format("tt{}", "movieId")
        )
    return _write(frame, path)


def metrics_file(path, n_rows, n_features):
    X, _, names = make_server_metrics(n_rows, n_features)
    return _write(pl.DataFrame(X.round(4), names, orient="row"), path)
