"""`fastx8 ratings recommend`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from fastx8.cli import on_cluster
from fastx8.cli.catalogue import TitlesFile, TopN, as_columns, known_ids, read_titles
from fastx8.cli.inputs import ModelFile, Scheduler, load_model
from fastx8.cli.output import Destination, Format, counting

_ROWS_PER_BATCH = 200_000


def _ids(help: str) -> Any:
    return typer.Option(metavar="ID", help=f"{help} Repeat it for more.")


@dataclass
class Choice:
    n: TopN = 10
    among: Annotated[list[str] | None, _ids("An item to choose among; by default all.")] = None
    exclude: Annotated[list[str] | None, _ids("An item to leave out.")] = None
    min_ratings: Annotated[int, typer.Option(min=0, help="Leave out items with fewer.")] = 0
    include_rated: Annotated[
        bool, typer.Option("--include-rated", help="Keep items that the user has rated.")
    ] = False

    def options(self, item_ids: Any) -> dict[str, Any]:
        lists = {"among": self.among, "exclude": self.exclude}
        found = {
            name: known_ids(ids, item_ids, "item") if ids else None for name, ids in lists.items()
        }
        return vars(self) | found


def recommend(
    model: ModelFile,
    choice: Choice,
    destination: Destination,
    user: Annotated[list[str] | None, _ids("A user to serve; by default all.")] = None,
    titles: TitlesFile = None,
    scheduler: Scheduler = None,
    ratings: Annotated[
        Path | None, typer.Option(help="With --scheduler: what the users have rated.")
    ] = None,
) -> None:
    """List the best items for some users or all."""
    recommender = load_model(model, "Recommender")
    options = choice.options(recommender.item_ids_)
    if scheduler or ratings:
        folder = destination.out if destination.format == Format.parquet else None
        if not (scheduler and ratings and folder) or user or titles:
            raise typer.BadParameter(
                "--scheduler goes with --ratings and --out FOLDER.parquet, for all users, untitled"
            )
        on_cluster.recommend(scheduler, recommender, ratings, folder, options)
        return

    users = known_ids(user, recommender.user_ids_, "user") if user else None
    names = read_titles(titles, recommender.item_ids_)
    batch_size = max(1, _ROWS_PER_BATCH // choice.n)
    batches = recommender.recommend_batches(users, **options, batch_size=batch_size)
    if destination.out is not None:
        n_batches = -(-len(users or recommender.user_ids_) // batch_size)
        batches = counting(batches, n_batches, "Recommending")
    destination.write(as_columns(top, names) for top in batches)
