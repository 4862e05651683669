"""`fastx8 demo`: exercise 8 of Andrew Ng's Machine Learning course, from start to end."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import fastx8 as fx
from fastx8.cli.output import new_axes, note, save_plot, say, show_table, working

_AXES = ("Latency (ms)", "Throughput (mb/s)")


def demo(
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The course's files; else generated data.")
    ] = None,
    folder: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="Where to write the plots.")
    ] = Path("demo-output"),
) -> None:
    """Do both jobs, as in the course's exercise, and write its plots."""
    from fastx8.cli import exercise

    note("The first run compiles the kernels, which later runs load from a cache.", style="dim")
    with working("Loading"):
        sets, movies = exercise.generated() if data is None else exercise.from_course(data)
    if data is None:
        say("This run is on generated data. For the course's own files, pass --data DIR.")
    folder.mkdir(parents=True, exist_ok=True)
    written = []

    def draw(name: str, plot: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        written.append(f"{name}.png")
        save_plot(plot(*arguments, ax=new_axes(), **options), folder / written[-1])

    for anomaly_set in sets:
        _find_anomalies(anomaly_set, draw)
    ratings = movies.ratings
    _heading(f"{len(ratings):,} ratings of {ratings.n_items:,} movies by {ratings.n_users:,} users")
    if movies.trained:
        _check_cost(ratings, *movies.trained)
    say(f"Gradient check: relative difference {fx.check_gradient(reg=1.5).difference:.2e}")
    _recommend(movies, draw)
    say()
    say(f"Plots in {folder}: {', '.join(written)}")


def _heading(text: str) -> None:
    say()
    say(text, style="bold cyan")


def _listing(values: Any, digits: int) -> str:
    texts = [f"{value:.{digits}f}" for value in values]
    return ", ".join(texts if len(texts) < 5 else [*texts[:2], "...", *texts[-2:]])


def _find_anomalies(data: Any, draw: Callable[..., None]) -> None:
    X, X_val, y_val = data.X, data.X_val, data.y_val
    _heading(f"Anomalies in {data.name}: {len(X):,} rows of {X.shape[1]} metrics")
    mean, variance = fx.estimate_gaussian(X)
    say(f"Means: {_listing(mean, 8)}")
    say(f"Variances: {_listing(variance, 8)}")
    density, density_val = (fx.gaussian_density(rows, mean, variance) for rows in (X, X_val))
    found = [fx.select_threshold(y_val, density_val, steps=steps) for steps in (1000, None)]
    show_table(
        {
            "Search": ["grid of 1000", "exact"],
            "epsilon": [repr(float(best.epsilon)) for best in found],
            "F1": [repr(float(best.f1)) for best in found],
            "Rows flagged": [(density < best.epsilon).sum() for best in found],
        }
    )
    if X.shape[1] == 2:
        detector = fx.GaussianDetector(marginals="gaussian").fit(X).tune(X_val, y_val)
        draw("scatter", fx.plot.scatter, X, labels=_AXES)
        draw("contours", fx.plot.contours, detector, X, labels=_AXES)
        draw("anomalies", fx.plot.anomalies, detector, X, labels=_AXES)
    else:
        components = fx.principal_components(X)
        say(f"Eigenvalues of the correlation matrix: {_listing(components.eigenvalues, 4)}")
        draw("elbow", fx.plot.elbow, components)


def _check_cost(ratings: Any, item_factors: Any, user_factors: Any) -> None:
    corner = fx.Ratings.from_matrix(ratings.to_sparse()[:4, :5], rows="users")
    for reg in (0, 1.5):
        cost = fx.cost_and_gradient(item_factors[:5, :3], user_factors[:4, :3], corner, reg)[0]
        say(f"Cost of 5 movies, 4 users and 3 factors, lambda = {reg}: {cost:.12f}")
    cost = fx.cost_and_gradient(item_factors, user_factors, ratings, 10)[0]
    say(f"Cost of all movies, users and factors, lambda = 10: {cost:.8f}")


def _recommend(movies: Any, draw: Callable[..., None]) -> None:
    import numpy as np

    ratings, titles, answers = movies.ratings, movies.titles, movies.answers
    _heading("The example person's ratings")
    show_table(
        {
            "Title": [titles[item] for item in answers],
            "Rating": [f"{r:g}" for r in answers.values()],
        }
    )

    # The textbook adds the person to the data and trains on it all.
    person = int(ratings.user_ids[-1]) + 1
    joined = fx.Ratings.from_arrays(
        np.append(ratings.users, [person] * len(answers)),
        np.append(ratings.items, list(answers)),
        np.append(ratings.values, list(answers.values())),
    )
    textbook = fx.Recommender(solver="gd", rank_by="rating").fit(joined, progress=True)
    costs = textbook.cost_history_
    _heading(f"The textbook's top ten: {len(costs)} gradient steps to a cost of {costs[-1]:,.1f}")
    _show_list(textbook.recommend([person]), movies)

    default = fx.Recommender().fit(ratings, progress=True)
    _heading("The default solver's top ten, with no training for the newcomer")
    _show_list(default.recommend_for(answers), movies)
    draw("ratings", fx.plot.rating_matrix, ratings)
    draw("cost", fx.plot.cost_history, textbook)


def _show_list(top: Any, movies: Any) -> None:
    ratings = movies.ratings
    show_table(
        {
            "Rank": top.rank,
            "Movie": top.item,
            "Title": [movies.titles[item] for item in top.item.tolist()],
            "Predicted": top.rating,
            "Ratings": ratings.item_counts[ratings.item_ids.searchsorted(top.item)],
        }
    )
