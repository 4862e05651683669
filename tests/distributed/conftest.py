import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def cluster():
    """Two single-thread worker processes on loopback. A killed worker is started again."""
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client
