"""`fastx8 ratings recommend`, `similar` and `predict`: what a saved model answers."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fastx8 as fx
from fastx8.cli import on_cluster
from fastx8.cli.catalogue import (
    TopN,
    as_columns,
    ids_option,
    known_ids,
    read_candidates,
    read_titles,
    title_column,
    typed_like,
)
from fastx8.cli.inputs import ModelFile, Scheduler, TitlesOptions
from fastx8.cli.interactions import PairOptions
from fastx8.cli.output import Destination, Format, counting, note

if TYPE_CHECKING:
    from fastx8.recommend import Recommender

_ROWS_PER_BATCH = 200_000


@dataclass
class ListOptions:
    n: TopN = 10
    among: Annotated[list[str] | None, ids_option("An item to choose among; by default all.")] = (
        None
    )
    among_file: Annotated[
        Path | None, typer.Option(help="A file of items to choose among, or of users and items.")
    ] = None
    exclude: Annotated[list[str] | None, ids_option("An item to leave out.")] = None
    min_ratings: Annotated[int, typer.Option(min=0, help="Leave out items with fewer.")] = 0

    def for_model(self, recommender: "Recommender") -> dict[str, Any]:
        """The keyword arguments of `recommend` and `similar_items`."""
        options: dict[str, Any] = {"n": self.n, "min_ratings": self.min_ratings}
        for name, typed in (("among", self.among), ("exclude", self.exclude)):
            options[name] = known_ids(typed, recommender.item_ids_, "item") if typed else None
        if self.among_file is not None:
            if self.among:
                raise typer.BadParameter("give --among or --among-file, not both")
            options["among"] = read_candidates(self.among_file, recommender)
        return options


def recommend(
    model: ModelFile,
    choice: ListOptions,
    destination: Destination,
    naming: TitlesOptions,
    user: Annotated[list[str] | None, ids_option("A user to serve; by default all.")] = None,
    include_rated: Annotated[
        bool, typer.Option("--include-rated", help="Keep items that the user has had.")
    ] = False,
    niche: Annotated[float, typer.Option(help="From -1 (popular) to 1 (niche).")] = 0.0,
    because_of: Annotated[
        bool, typer.Option("--because-of", help="Name the user's item behind each pick.")
    ] = False,
    scheduler: Scheduler = None,
    ratings: Annotated[
        Path | None, typer.Option(help="With --scheduler: the users' ratings or events.")
    ] = None,
) -> None:
    """List the best items for some users or all."""
    recommender = fx.load(model, fx.Recommender)
    options = choice.for_model(recommender)
    options.update(include_rated=include_rated, niche=niche)
    if scheduler or ratings:
        folder = destination.out if destination.format == Format.parquet else None
        if (
            not (scheduler and ratings and folder)
            or user
            or because_of
            or naming != TitlesOptions()
        ):
            raise typer.BadParameter(
                "--scheduler goes with --ratings and --out FOLDER.parquet, "
                "and without --user, --titles and --because-of"
            )
        on_cluster.recommend(scheduler, recommender, ratings, folder, options)
        return

    users = known_ids(user, recommender.user_ids_, "user") if user else None
    if users is None and isinstance(options["among"], dict):
        users = list(options["among"])
    titles, size = read_titles(naming, recommender.item_ids_), max(1, _ROWS_PER_BATCH // choice.n)
    batches = recommender.recommend_batches(
        users, **options, because_of=because_of, batch_size=size
    )
    if destination.out is not None:
        batches = counting(batches, -(-len(users or recommender.user_ids_) // size), "Recommending")
    destination.write(as_columns(top, titles) for top in batches)


def similar(
    model: ModelFile,
    choice: ListOptions,
    destination: Destination,
    naming: TitlesOptions,
    item: Annotated[list[str] | None, ids_option("An item to start from; by default all.")] = None,
) -> None:
    """List the items that are most like some items or each."""
    recommender = fx.load(model, fx.Recommender)
    ids, titles = recommender.item_ids_, read_titles(naming, recommender.item_ids_)
    sources = known_ids(item, ids, "item") if item else ids
    found = recommender.similar_items(sources, **choice.for_model(recommender))
    columns = {name: getattr(found, name) for name in ("source", "rank", "item", "similarity")}
    destination.write([columns | title_column(found.item, titles)])


def predict(
    model: ModelFile,
    pairs: Annotated[Path, typer.Argument(help="A file of users and items.", metavar="PAIRS")],
    destination: Destination,
    reading: PairOptions,
    std: Annotated[bool, typer.Option("--std", help="Add each standard deviation.")] = False,
) -> None:
    """Predict the rating for each row of a file, in its order."""
    import numpy as np

    from fastx8.inputs import IdIndex

    recommender, columns = fx.load(model, fx.Recommender), {}
    known = {"user": recommender.user_ids_, "item": recommender.item_ids_}
    for (role, own), (codes, ids) in zip(known.items(), reading.read(pairs), strict=True):
        ids = typed_like(ids, own)
        columns[role] = ids[codes]
        if n_unknown := np.count_nonzero(IdIndex(own, role).find(ids) < 0):
            note(f"{n_unknown:,} of the {ids.size:,} {role}s are unknown, and taken for typical.")
    asked = np.column_stack([columns["user"], columns["item"]])
    if std:
        columns["rating"], columns["std"] = recommender.predict(asked, return_std=True)
    else:
        columns["rating"] = recommender.predict(asked)
    destination.write([columns])
