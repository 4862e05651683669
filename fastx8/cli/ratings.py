"""`fastx8 ratings fit` and `fastx8 ratings evaluate`."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import fastx8 as fx
from fastx8.cli import on_cluster
from fastx8.cli.catalogue import TopN, with_ids_of
from fastx8.cli.inputs import (
    ModelOut,
    RatingsOptions,
    Scheduler,
    Seed,
    Threads,
    load_model,
)
from fastx8.cli.output import Destination, new_axes, note, save_plot, say, working


def _setting(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="The model")


@dataclass
class Settings:
    solver: Annotated[str, _setting("How to train.", "bayes|als|sgd|gd")] = "bayes"
    rank_by: Annotated[str, _setting("What orders a list.", "relevance|rating")] = "relevance"
    factors: Annotated[int | None, _setting("Factors for each user and item.")] = None
    iterations: Annotated[int | None, _setting("Sweeps over the ratings.")] = None
    reg: Annotated[float | None, _setting("Regularisation; not for bayes.")] = None
    learning_rate: Annotated[float | None, _setting("Step size, for sgd and gd.")] = None
    seed: Seed = 0
    threads: Threads = None

    def recommender(self) -> Any:
        return fx.Recommender(
            solver=self.solver,
            rank_by=self.rank_by,
            n_factors=self.factors,
            n_iter=self.iterations,
            reg=self.reg,
            learning_rate=self.learning_rate,
            random_state=self.seed,
            n_threads=self.threads,
        )


def fit(
    data: Annotated[Path, typer.Argument(help="A file of ratings.", metavar="RATINGS")],
    out: ModelOut,
    settings: Settings,
    reading: RatingsOptions,
    validation: Annotated[
        Path | None, typer.Option(help="Other ratings, to stop early on where that helps.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw cost against iteration.")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a recommender. Every setting has a good default."""
    recommender = settings.recommender()
    if scheduler is None:
        ratings = reading.read(data)
        held = validation and with_ids_of(
            ratings.user_ids, ratings.item_ids, reading.read(validation)
        )
        recommender.fit(ratings, validation=held)
    elif validation is None:
        on_cluster.fit_recommender(scheduler, recommender, data, reading)
    else:
        raise typer.BadParameter("--scheduler takes no --validation")
    recommender.save(out)
    say(f"Saved {recommender!r} to {out}.")
    if plot is not None:
        save_plot(fx.plot.cost_history(recommender, ax=new_axes()), plot)


class Split(StrEnum):
    random = "random"
    user = "user"
    time = "time"


def evaluate(
    data: Annotated[
        Path, typer.Argument(help="Ratings to split, or a saved model.", metavar="RATINGS|MODEL")
    ],
    destination: Destination,
    settings: Settings,
    reading: RatingsOptions,
    test: Annotated[
        Path | None, typer.Argument(help="Ratings that MODEL has not seen.", metavar="[TEST]")
    ] = None,
    split: Annotated[Split, typer.Option(help="How to hold ratings out.")] = Split.random,
    test_fraction: Annotated[float, typer.Option(help="The share to hold out.")] = 0.2,
    folds: Annotated[int | None, typer.Option(min=2, help="Cross-validate the errors.")] = None,
    n: TopN = 10,
    relevant: Annotated[
        float | None, typer.Option(help="The least rating that makes a hit in a list.")
    ] = None,
) -> None:
    """Measure errors and list quality: of a saved MODEL on TEST, or on a split of RATINGS."""
    if test is not None:
        if settings != Settings() or folds or split != Split.random:
            raise typer.BadParameter("a saved model is evaluated as it is, on all of TEST")
        recommender = load_model(data, "Recommender")
        held = with_ids_of(recommender.user_ids_, recommender.item_ids_, reading.read(test))
        figures = _figures(recommender, held, n, relevant)
    elif folds is not None:
        if split != Split.random:
            raise typer.BadParameter("--folds are random, and take no --split")
        figures = _fold_figures(settings, reading.read(data), folds)
    else:
        train, held = _split(reading.read(data), split, test_fraction, settings.seed)
        note(f"Training on {len(train):,} and testing on {len(held):,}.")
        figures = _figures(settings.recommender().fit(train), held, n, relevant)
    destination.write([figures])


def _split(ratings: Any, split: Split, test_fraction: float, seed: int) -> tuple[Any, Any]:
    if split == Split.time:
        return fx.metrics.time_split(ratings, test_fraction)
    splitter = fx.metrics.user_split if split == Split.user else fx.metrics.random_split
    return splitter(ratings, test_fraction, random_state=seed)


def _fold_figures(settings: Settings, ratings: Any, n_folds: int) -> dict[str, Any]:
    import numpy as np

    found = fx.metrics.cross_validate(settings.recommender(), ratings, n_folds, settings.seed)
    note(f"Mean RMSE {found.rmse:.4f}, mean MAE {found.mae:.4f}.")
    names = ("rmse", "mae", "n_ratings", "n_unseen")
    columns = {name: np.array([getattr(fold, name) for fold in found.folds]) for name in names}
    return {"fold": np.arange(1, n_folds + 1), **columns}


def _figures(recommender: Any, held: Any, n: int, relevant: float | None) -> dict[str, Any]:
    import numpy as np

    with working("Scoring"):
        errors = fx.metrics.rating_errors(recommender, held)
        lists = fx.metrics.ranking_scores(recommender, held, n=n, relevant=relevant)
    note(f"{errors.n_unseen:,} of {errors.n_ratings:,} test ratings have an unseen user or item.")
    note(f"In a list, a test rating of {lists.relevant:.4g} or more is a hit.")
    return {
        "measure": np.array(["rmse", "mae", *(f"{x}@{n}" for x in lists.model._fields)], object),
        "model": np.array([errors.rmse, errors.mae, *lists.model]),
        "most_popular": np.array([np.nan, np.nan, *lists.popular]),
    }
