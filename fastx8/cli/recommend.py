"""`fastx8 ratings recommend`."""

from typing import Annotated

import typer

from fastx8.cli.catalogue import TitlesFile, TopN, as_columns, known_ids, read_titles
from fastx8.cli.inputs import ModelFile, Scheduler, load_model
from fastx8.cli.output import Destination, counting

_ROWS_PER_BATCH = 200_000


def _ids(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="ID", help=f"{help} Repeat it for more.")


def recommend(
    model: ModelFile,
    destination: Destination,
    user: Annotated[list[str] | None, _ids("A user to serve; by default all.")] = None,
    n: TopN = 10,
    titles: TitlesFile = None,
    among: Annotated[list[str] | None, _ids("An item to choose among; by default all.")] = None,
    exclude: Annotated[list[str] | None, _ids("An item to leave out.")] = None,
    min_ratings: Annotated[int, typer.Option(min=0, help="Leave out items with fewer.")] = 0,
    include_rated: Annotated[
        bool, typer.Option("--include-rated", help="Keep items that the user has rated.")
    ] = False,
    scheduler: Scheduler = None,
) -> None:
    """List the best items for some users or all."""
    recommender = load_model(model, "Recommender")
    known = recommender.ratings_
    users = known_ids(user, known.user_ids, "user") if user else None
    names = read_titles(titles, known.item_ids)
    batch_size = max(1, _ROWS_PER_BATCH // n)
    batches = recommender.recommend_batches(
        users,
        n=n,
        among=known_ids(among, known.item_ids, "item") if among else None,
        exclude=known_ids(exclude, known.item_ids, "item") if exclude else None,
        min_ratings=min_ratings,
        include_rated=include_rated,
        batch_size=batch_size,
    )
    if destination.out is not None:
        batches = counting(batches, -(-len(users or known.user_ids) // batch_size), "Recommending")
    destination.write(as_columns(top, names) for top in batches)
