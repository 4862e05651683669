import numpy as np
import pytest
from matplotlib.figure import Figure

import fastx8 as fx


def test_the_matrix_shows_each_rating_and_no_other():
    ratings = fx.Ratings.from_arrays(["a", "a", "b"], [7, 8, 8], [0, 4, 2])
    ax = Figure().subplots()
    assert fx.plot.rating_matrix(ratings, ax=ax) is ax
    assert ax.images[0].get_array().tolist() == [[0, None], [4, 2]]


def test_a_huge_matrix_is_averaged_into_a_small_image():
    ids = np.arange(200_000)
    ax = fx.plot.rating_matrix(fx.Ratings.from_arrays(ids, ids, ids % 2), ax=Figure().subplots())
    image = ax.images[0].get_array()
    assert (image.shape, image.count(), set(image.diagonal())) == ((400, 400), 400, {0.5})


def test_the_cost_curve_is_the_history():
    ratings = fx.Ratings.from_arrays(*fx.datasets.make_ratings(30, 20, 300))
    recommender = fx.Recommender(solver="gd", n_iter=7)
    with pytest.raises(ValueError, match="not fitted"):
        fx.plot.cost_history(recommender)
    ax = Figure().subplots()
    assert fx.plot.cost_history(recommender.fit(ratings), ax=ax) is ax
    assert list(ax.lines[0].get_ydata()) == list(recommender.cost_history_)
