import pytest

import fastx8 as fx


@pytest.fixture(scope="package")
def events():
    """Training events, and the later ones."""
    return fx.metrics.time_split(fx.Events.from_arrays(*fx.datasets.make_events(1500, 900, 40_000)))


@pytest.fixture(scope="package")
def shop(events):
    """Shared between tests: copy it before a change."""
    tags = {item: [f"aisle {item % 7}", f"brand {item % 60}"] for item in range(905)}
    return fx.Recommender().fit(events[0], item_features=tags)


@pytest.fixture(scope="package")
def cinema():
    users, items, values = fx.datasets.make_ratings(400, 200, 15_000)
    names = [f"film {item:03}" for item in items]
    return fx.Recommender(n_iter=10).fit(fx.Ratings.from_arrays(users, names, values))


@pytest.fixture(params=["shop", "cinema"])
def model(request):
    return request.getfixturevalue(request.param)
