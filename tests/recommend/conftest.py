import numpy as np
import pytest

import fastx8 as fx


@pytest.fixture(scope="package")
def generated():
    """Training and test ratings with string items, large enough to run on threads."""
    users, items, values = fx.datasets.make_ratings(600, 300, 60_000)
    names = np.array([f"i{item:03}" for item in range(300)], object)
    return fx.metrics.random_split(fx.Ratings.from_arrays(users * 3, names[items], values))


@pytest.fixture(scope="package")
def fitted(generated):
    """Shared between tests: copy it before an update."""
    return fx.Recommender(n_iter=30).fit(generated[0])
