"""`fastx8 ratings fit`, `update` and `forget`: the commands that write a recommender."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fastx8 as fx
from fastx8.cli import on_cluster
from fastx8.cli.catalogue import (
    by_spelling,
    has_ratings,
    ids_option,
    read_features,
    typed_like,
    with_ids_of,
)
from fastx8.cli.inputs import ModelFile, ModelOut, Scheduler, Seed, Threads
from fastx8.cli.interactions import InteractionOptions, PairOptions
from fastx8.cli.output import new_axes, note, save_plot, say

if TYPE_CHECKING:
    from fastx8.inputs import Events, Ratings
    from fastx8.recommend import Recommender


def _setting(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="The model")


FeaturesFile = Annotated[Path | None, _setting("A file of items' tags and numbers, as movies.csv.")]
ChangedOut = Annotated[
    Path | None, typer.Option("--out", "-o", help="Write the model here, and leave MODEL as it is.")
]


@dataclass
class ModelOptions:
    solver: Annotated[str, _setting("How to train.", metavar="bayes|als|sgd|gd")] = "bayes"
    rank_by: Annotated[str, _setting("What orders a list.", metavar="relevance|rating")] = (
        "relevance"
    )
    factors: Annotated[int | None, _setting("Factors for each user and item.")] = None
    iterations: Annotated[int | None, _setting("Sweeps over the ratings.")] = None
    reg: Annotated[float | None, _setting("Regularisation; not for bayes.")] = None
    learning_rate: Annotated[float | None, _setting("Step size, for sgd and gd.")] = None
    use_time: Annotated[bool, _setting("Let times shape the lists.")] = True
    item_features: FeaturesFile = None
    seed: Seed = 0
    threads: Threads = None

    def recommender(self) -> "Recommender":
        return fx.Recommender(
            solver=self.solver,
            rank_by=self.rank_by,
            n_factors=self.factors,
            n_iter=self.iterations,
            reg=self.reg,
            learning_rate=self.learning_rate,
            random_state=self.seed,
            n_threads=self.threads,
            use_time=self.use_time,
        )

    def fitted(
        self, data: "Ratings | Events", validation: "Ratings | None" = None
    ) -> "Recommender":
        features = read_features(self.item_features, data.item_ids)
        return self.recommender().fit(data, validation=validation, item_features=features)


def fit(
    data: Annotated[Path, typer.Argument(help="A file of ratings or events.", metavar="RATINGS")],
    out: ModelOut,
    settings: ModelOptions,
    reading: InteractionOptions,
    validation: Annotated[
        Path | None, typer.Option(help="Other ratings, to stop early on where that helps.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw cost against iteration.")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a recommender on ratings or events. Every setting has a good default."""
    if scheduler is not None:
        if validation is not None or settings.item_features is not None:
            raise typer.BadParameter("--scheduler takes no --validation or --item-features")
        recommender = settings.recommender()
        on_cluster.fit_recommender(scheduler, recommender, data, reading)
    else:
        train, held = reading.read_either(data), None
        if isinstance(train, fx.Events) and (validation or plot):
            raise typer.BadParameter("--validation and --plot are for ratings; these are events")
        if validation is not None:
            held = with_ids_of(train.user_ids, train.item_ids, reading.read_ratings(validation))
        recommender = settings.fitted(train, held)
    recommender.save(out)
    say(f"Saved {recommender!r} to {out}.")
    if plot is not None:
        save_plot(fx.plot.cost_history(recommender, ax=new_axes()), plot)


def _save_changed(recommender: "Recommender", path: Path) -> None:
    recommender.save(path)
    users, items = recommender.user_ids_.size, recommender.item_ids_.size
    note(f"Saved the model, now of {users:,} users and {items:,} items, to {path}.")


def update(
    model: ModelFile,
    reading: InteractionOptions,
    data: Annotated[
        Path | None, typer.Argument(help="New ratings or events.", metavar="[RATINGS]")
    ] = None,
    item_features: FeaturesFile = None,
    out: ChangedOut = None,
) -> None:
    """Take new ratings, events or items into MODEL, without a full fit."""
    if data is None and (item_features is None or reading != InteractionOptions()):
        raise typer.BadParameter("give a file of ratings or events, or only --item-features")
    recommender, new = fx.load(model, fx.Recommender), None
    if data is not None:
        new = reading.read_as(data, events=not has_ratings(recommender))
        new = with_ids_of(recommender.user_ids_, recommender.item_ids_, new)
    recommender.update(new, item_features=read_features(item_features, recommender.item_ids_))
    _save_changed(recommender, out or model)


def forget(
    model: ModelFile,
    user: Annotated[list[str] | None, ids_option("A user to remove.")] = None,
    item: Annotated[list[str] | None, ids_option("An item to remove.")] = None,
    pairs: Annotated[
        Path | None, typer.Option(help="A file of users and items, whose entries to remove.")
    ] = None,
    out: ChangedOut = None,
) -> None:
    """Remove users, items or single ratings or events from MODEL, without a full fit."""
    import numpy as np

    if not (user or item or pairs):
        raise typer.BadParameter("give --user, --item or --pairs")
    recommender = fx.load(model, fx.Recommender)
    known, gone = {"user": recommender.user_ids_, "item": recommender.item_ids_}, []
    for (role, ids), typed in zip(known.items(), (user or [], item or []), strict=True):
        found = by_spelling(typed, ids)
        gone.append([each for each in found if each is not None])
        for text in (text for text, each in zip(typed, found, strict=True) if each is None):
            note(f"The model has no {role} {text!r}.")
    entries, n_before = None, recommender.user_counts_.sum()
    if pairs is not None:
        sides = zip(PairOptions().read(pairs), known.values(), strict=True)
        entries = np.column_stack([typed_like(keys.ids, ids)[keys.codes] for keys, ids in sides])
    recommender.forget(gone[0], gone[1], entries)
    note(f"Removed {n_before - recommender.user_counts_.sum():,} pairs of a user and an item.")
    _save_changed(recommender, out or model)
