"""Pictures of ratings and of training."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from fastx8.inputs import Ratings
from fastx8.plot._axes import axes_or_new
from fastx8.recommend import Recommender

_MAX_CELLS_A_SIDE = 400
_RATINGS_PER_BATCH = 2**22


def rating_matrix(ratings: Ratings, ax: Axes | None = None) -> Axes:
    """Draw the ratings as an image of items × users, white where there is none.

    Beyond 400 a side, neighbours share a cell, which shows their mean rating.

    Parameters
    ----------
    ratings : Ratings
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import fastx8 as fx
    >>> ratings = fx.Ratings.from_arrays(*fx.datasets.make_ratings(200, 150, 8000))
    >>> rating_matrix(ratings).get_title()
    '8,000 ratings'
    """
    if not isinstance(ratings, Ratings):
        raise TypeError(f"ratings must be a fastx8.Ratings; got {type(ratings).__name__}")
    ax = axes_or_new(ax)
    n_items, n_users = ratings.n_items, ratings.n_users
    height, width = min(n_items, _MAX_CELLS_A_SIDE), min(n_users, _MAX_CELLS_A_SIDE)
    row_of, column_of = (
        np.arange(n_items) * height // n_items,
        np.arange(n_users) * width // n_users,
    )
    sums, counts = np.zeros((2, height * width))
    users = ratings.user_codes
    for start in range(0, len(ratings), _RATINGS_PER_BATCH):
        batch = slice(start, start + _RATINGS_PER_BATCH)
        cells = row_of[ratings.item_codes[batch]] * width + column_of[users[batch]]
        sums += np.bincount(cells, ratings.values[batch], sums.size)
        counts += np.bincount(cells, minlength=counts.size)
    means = np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)

    image = ax.imshow(
        means.reshape(height, width),
        aspect="auto",
        interpolation="nearest",
        extent=(-0.5, n_users - 0.5, n_items - 0.5, -0.5),
        vmin=float(ratings.values.min()),
        vmax=float(ratings.values.max()),
    )
    ax.figure.colorbar(image, ax=ax, label="Rating")
    ax.set(xlabel="Users", ylabel="Items", title=f"{len(ratings):,} ratings")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    return ax


def cost_history(recommender: Recommender | ArrayLike, ax: Axes | None = None) -> Axes:
    """Draw cost against iteration.

    Parameters
    ----------
    recommender : Recommender or array-like of shape (n_sweeps,)
        A fitted model, or its `cost_history_`.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> cost_history([900.0, 400.0, 350.0]).get_title()
    'Cost after 3 iterations: 350'
    """
    if isinstance(recommender, Recommender):
        recommender = recommender.cost_history_
    costs = np.asarray(recommender, dtype=float)
    if costs.ndim != 1 or not costs.size:
        raise ValueError(f"the costs must be one number an iteration; got shape {costs.shape}")
    ax = axes_or_new(ax)
    ax.plot(np.arange(1, costs.size + 1), costs, marker="." if costs.size < 30 else None)
    if costs.max() > 10 * costs.min() > 0:
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.grid(alpha=0.3, which="both")
    title = f"Cost after {costs.size:,} iterations: {costs[-1]:,.6g}"
    ax.set(xlabel="Iteration", ylabel="Cost", title=title)
    return ax
