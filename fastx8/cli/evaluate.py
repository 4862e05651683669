"""`fastx8 ratings evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fastx8 as fx
from fastx8.cli.catalogue import TopN, has_ratings, with_ids_of
from fastx8.cli.interactions import InteractionOptions
from fastx8.cli.output import Destination, note, working
from fastx8.cli.ratings import ModelOptions

if TYPE_CHECKING:
    from numpy import ndarray

    from fastx8.inputs import Events, Ratings
    from fastx8.recommend import Recommender

_TEST_FRACTION = 0.2


class Split(StrEnum):
    random = "random"
    user = "user"
    time = "time"


def evaluate(
    data: Annotated[
        Path,
        typer.Argument(help="Ratings or events to split, or a model.", metavar="RATINGS|MODEL"),
    ],
    destination: Destination,
    settings: ModelOptions,
    reading: InteractionOptions,
    test: Annotated[
        Path | None, typer.Argument(help="What MODEL has not seen.", metavar="[TEST]")
    ] = None,
    split: Annotated[
        Split | None, typer.Option(help="What to hold out; by default time, if there are times.")
    ] = None,
    test_fraction: Annotated[float, typer.Option(help="The share to hold out.")] = _TEST_FRACTION,
    folds: Annotated[int | None, typer.Option(min=2, help="Cross-validate the errors.")] = None,
    n: TopN = 10,
    relevant: Annotated[
        float | None, typer.Option(help="The least rating that makes a hit in a list.")
    ] = None,
    include_rated: Annotated[
        bool, typer.Option("--include-rated", help="Let lists repeat what a user has had.")
    ] = False,
) -> None:
    """Measure errors and list quality: of a saved MODEL on TEST, or on a split of RATINGS."""
    splits, lists = (split, test_fraction) != (None, _TEST_FRACTION), (n, relevant, include_rated)
    if test is not None:
        if settings != ModelOptions() or folds or splits:
            raise typer.BadParameter("a saved model is evaluated as it is, on all of TEST")
        recommender = fx.load(data, fx.Recommender)
        held = reading.read_as(test, events=not has_ratings(recommender))
        held = with_ids_of(recommender.user_ids_, recommender.item_ids_, held)
        figures = _figures(recommender, held, *lists)
    elif folds is not None:
        if split not in (None, Split.random) or test_fraction != _TEST_FRACTION:
            raise typer.BadParameter("--folds are random, and take no --split or --test-fraction")
        if lists != (10, None, False):
            raise typer.BadParameter("--folds measures errors alone, and makes no lists")
        figures = _fold_figures(settings, reading.read_either(data), folds)
    else:
        train, held = _split(reading.read_either(data), split, test_fraction, settings.seed)
        figures = _figures(settings.fitted(train), held, *lists)
    destination.write([figures])


def _split(data: Any, split: Split | None, test_fraction: float, seed: int) -> tuple[Any, Any]:
    metrics = fx.metrics
    if split == Split.time:
        train, test = metrics.time_split(data, test_fraction)
    else:
        ways = {Split.random: metrics.random_split, Split.user: metrics.user_split}
        splitter = metrics.train_test_split if split is None else ways[split]
        train, test = splitter(data, test_fraction, seed)
    is_later = data.timestamps is not None and train.timestamps.max() < test.timestamps.min()
    which = "the latest" if is_later else "a random"
    note(f"Training on {len(train):,} and testing on {which} {len(test):,}.")
    return train, test


def _fold_figures(
    settings: ModelOptions, ratings: "Ratings | Events", n_folds: int
) -> dict[str, "ndarray"]:
    import numpy as np

    if not isinstance(ratings, fx.Ratings):
        raise ValueError("--folds measures the errors of predicted ratings, and these are events")
    if settings.item_features is not None:
        raise typer.BadParameter("--folds takes no --item-features")
    found = fx.metrics.cross_validate(settings.recommender(), ratings, n_folds, settings.seed)
    note(f"Mean RMSE {found.rmse:.4f}, mean MAE {found.mae:.4f}.")
    names = ("rmse", "mae", "n_ratings", "n_unseen")
    columns = {name: np.array([getattr(fold, name) for fold in found.folds]) for name in names}
    return {"fold": np.arange(1, n_folds + 1), **columns}


def _errors(recommender: "Recommender", held: "Ratings") -> dict[str, float]:
    errors = fx.metrics.rating_errors(recommender, held)
    note(f"{errors.n_unseen:,} of {errors.n_ratings:,} test ratings have an unseen user or item.")
    if errors.n_trained:
        note(f"{errors.n_trained:,} test ratings were trained on, which flatters the errors.")
    return {"rmse": errors.rmse, "mae": errors.mae}


def _figures(
    recommender: "Recommender",
    held: "Ratings | Events",
    n: int,
    relevant: float | None,
    include_rated: bool,
) -> dict[str, "ndarray"]:
    import numpy as np

    errors = _errors(recommender, held) if isinstance(held, fx.Ratings) else {}
    with working("Scoring"):
        lists = fx.metrics.ranking_scores(
            recommender, held, n, relevant, include_rated=include_rated
        )
    if lists.relevant is not None:
        note(f"In a list, a test rating of {lists.relevant:.4g} or more is a hit.")
    n_known = lists.n_users - lists.n_new_users
    note(f"Lists are scored for {n_known:,} known users and {lists.n_new_users:,} new ones.")
    if lists.n_trained:
        note(f"{lists.n_trained:,} test pairs were trained on, so only --include-rated lists them.")
    columns = {
        "measure": np.array([*errors, *(f"{name}@{n}" for name in lists.model._fields)], object),
        "model": np.array([*errors.values(), *lists.model]),
    }
    for name, scores in (("most_popular", lists.popular), ("popular_now", lists.popular_now)):
        if scores is not None:
            columns[name] = np.array([np.nan] * len(errors) + [*scores])
    return columns
