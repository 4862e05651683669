"""A cluster gives columns the roles that one machine does."""

import dask.dataframe
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import fastx8 as fx


def test_a_detector_learns_the_same_columns(client):
    rng, row = np.random.default_rng(0), np.arange(600)
    columns = {"timestamp_(min)": row, "cpu_host": rng.normal(50, 5, 600), "host": row % 3}
    frame = pd.DataFrame(columns | {"id": rng.integers(90, 101, 600), "target": row % 2})
    lazy = dask.dataframe.from_pandas(frame, npartitions=3)
    spread = fx.distributed.fit_detector(fx.GaussianDetector(), lazy, client)
    assert spread.feature_names_in_.tolist() == ["cpu_host", "id"]
    assert_allclose(spread.means_, fx.GaussianDetector().fit(frame).means_)


def test_users_may_be_the_index_of_a_parquet_file(client, tmp_path):
    frame = pd.DataFrame({"user": [7, 8, 8], "item": [1, 1, 2], "rating": [4, 5, 3]})
    frame.set_index("user").to_parquet(path := tmp_path / "ratings.parquet")
    assert len(fx.distributed.partition_ratings(path, client)) == 3
