"""Ids as typed or as read from another file, matched to a model's own; and titles."""

from pathlib import Path
from typing import Annotated, Any

import typer

import fastx8 as fx
from fastx8.cli.output import note

TitlesFile = Annotated[
    Path | None, typer.Option(help="A file of item ids and titles, such as movies.csv.")
]
TopN = Annotated[int, typer.Option("-n", "--top", min=1, help="The length of each list.")]


def known_ids(typed: list[str], ids: Any, role: str) -> list[Any]:
    """The model's ids that are spelled as `typed`."""
    found = []
    for text in typed:
        is_number = ids.dtype != object and text.removeprefix("-").isdecimal() and len(text) < 21
        wanted = int(text) if is_number and str(int(text)) == text else text
        if not (ids == wanted).any():
            raise ValueError(
                f"the model has no {role} {text!r}; one that it has is {str(ids[0])!r}"
            )
        found.append(wanted)
    return found


def with_ids_of(user_ids: Any, item_ids: Any, ratings: Any) -> Any:
    """`ratings` under ids of the given types, where two files were typed differently."""
    sides = (ratings.user_ids, user_ids), (ratings.item_ids, item_ids)
    if all(ours.dtype == theirs.dtype for ours, theirs in sides):
        return ratings
    user_ids, item_ids = (
        ours.astype(str) if theirs.dtype == object else ours for ours, theirs in sides
    )
    columns = ratings.user_codes, ratings.item_codes, ratings.values, ratings.timestamps
    return fx.Ratings.from_codes(*columns, user_ids=user_ids, item_ids=item_ids)


def read_titles(path: Path | None, item_ids: Any) -> dict[Any, str] | None:
    """A title for each of the model's items, empty where the file has none."""
    if path is None:
        return None
    by_spelling = {str(item): title for item, title in fx.read_items(path).items()}
    titles = {item: by_spelling.get(str(item), "") for item in item_ids.tolist()}
    n_untitled = sum(not title for title in titles.values())
    if n_untitled == len(titles):
        raise ValueError(f"{path} has a title for none of the model's items, such as {item_ids[0]}")
    if n_untitled:
        note(f"{n_untitled:,} of the model's {len(titles):,} items have no title in {path}.")
    return titles


def as_columns(top: Any, titles: dict[Any, str] | None, with_user: bool = True) -> dict[str, Any]:
    """Recommendations as the columns of the output."""
    import numpy as np

    columns = {"user": top.user} if with_user else {}
    columns |= {"rank": top.rank, "item": top.item, "rating": top.rating}
    if titles is not None:
        columns["title"] = np.fromiter(map(titles.get, top.item.tolist()), object, len(top))
    return columns
