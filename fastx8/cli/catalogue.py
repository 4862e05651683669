"""Ids as typed or as read from another file, matched to a model's own; and titles."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

import fastx8 as fx
from fastx8.cli.inputs import TitlesOptions
from fastx8.cli.output import note

if TYPE_CHECKING:
    from numpy import ndarray

    from fastx8.inputs import Events, ItemFeatures, Ratings
    from fastx8.recommend import Recommendations, Recommender

    Data = TypeVar("Data", bound=Ratings | Events)

TopN = Annotated[int, typer.Option("-n", "--top", min=1, help="The length of each list.")]


def ids_option(help: str) -> Any:
    return typer.Option(metavar="ID", help=f"{help} Repeat it for more.")


def has_ratings(recommender: "Recommender") -> bool:
    """Whether a model was fitted on ratings, and not on events."""
    return recommender.recommend([], include_rated=True).rating is not None


def by_spelling(given: Iterable[Any], ids: "ndarray") -> list[Any]:
    """For each given id, the model's id that is spelled the same, or None."""
    from fastx8.inputs import IdIndex

    wanted: list[Any] = [str(each) for each in given]
    if ids.dtype != object:
        wanted = [_as_integer(text) for text in wanted]
    candidates = [each for each in wanted if each is not None]
    codes = IdIndex(ids, "id").find(candidates)
    known = {each for each, code in zip(candidates, codes.tolist(), strict=True) if code >= 0}
    return [each if each in known else None for each in wanted]


def _as_integer(text: str) -> int | None:
    if not text.removeprefix("-").isdecimal() or len(text) > 20:
        return None
    return int(text) if str(int(text)) == text and -(2**63) <= int(text) < 2**63 else None


def known_ids(typed: list[str], ids: "ndarray", role: str) -> list[Any]:
    """The model's ids that are spelled as `typed`. All must be known."""
    found = by_spelling(typed, ids)
    if None in found:
        text = typed[found.index(None)]
        raise ValueError(f"the model has no {role} {text!r}; one that it has is {str(ids[0])!r}")
    return found


def typed_like(ids: "ndarray", known: "ndarray") -> "ndarray":
    """A file whose ids all look like numbers gives integers, where the model may have strings."""
    return ids.astype(str).astype(object) if known.dtype == object and ids.dtype != object else ids


def with_ids_of(user_ids: "ndarray", item_ids: "ndarray", data: "Data") -> "Data":
    """Ratings or events under ids of the given types."""
    from fastx8.inputs import Interactions, Keys

    users, items = typed_like(data.user_ids, user_ids), typed_like(data.item_ids, item_ids)
    if (users.dtype, items.dtype) == (data.user_ids.dtype, data.item_ids.dtype):
        return data
    keys = Keys(data.user_codes, users), Keys(data.item_codes, items)
    rows = Interactions(*keys, data.by_user.values, data.timestamps, 0, data.id_columns)
    return data.from_interactions(rows)  # type: ignore[return-value]


def read_candidates(path: Path, recommender: "Recommender") -> list[Any] | dict[Any, list[Any]]:
    """The model's items that a file lists: for everyone, or by user if it has users too."""
    from fastx8.inputs import item_column, read_ids, usual_column
    from fastx8.io import open_columns, open_file

    with open_file(path) as file:
        columns = open_columns(file)
        if columns.names is None:
            at = [0] if columns.width == 1 else [1, 0]
        else:
            user = usual_column(columns.names, "user")
            at = [
                0 if columns.width == 1 else item_column(columns),
                *([] if user is None else [user]),
            ]
        columns.load(at, [], at)
        sides = []
        for position, ids in zip(at, (recommender.item_ids_, recommender.user_ids_), strict=False):
            codes, given = read_ids(columns, position)
            found = [*by_spelling(given.tolist(), ids), None]
            sides.append([found[code] for code in codes.tolist()])
    rows = [row for row in zip(*sides, strict=True) if None not in row]
    if not rows:
        raise ValueError(f"{path} has no row whose ids the model knows")
    if n_unknown := len(sides[0]) - len(rows):
        note(f"{n_unknown:,} rows of {path} have an id that the model lacks, and are ignored.")
    if len(sides) == 1:
        return [item for (item,) in rows]
    by_user: dict[Any, list[Any]] = {}
    for item, user in rows:
        by_user.setdefault(user, []).append(item)
    return by_user


def read_features(path: Path | None, item_ids: "ndarray") -> "ItemFeatures | None":
    """A file's item features, under ids of the given type."""
    from fastx8.inputs import IdIndex

    if path is None:
        return None
    features = fx.read_item_features(path)
    note(f"Read {len(features.tag_names):,} tags and {len(features.number_names):,} numbers.")
    index, order = IdIndex.sorting(typed_like(features.index.ids, item_ids), "item")
    tags, numbers = features.tags.take(order), features.numbers[order]
    return replace(features, index=index, tags=tags, numbers=numbers)


def read_titles(options: TitlesOptions, item_ids: "ndarray") -> dict[Any, str] | None:
    """A title for each of the model's items, empty where the file has none."""
    if (in_file := options.read()) is None:
        return None
    spelled = {str(item): title for item, title in in_file.items()}
    titles = {item: spelled.get(str(item), "") for item in item_ids.tolist()}
    n_untitled, path = sum(not title for title in titles.values()), options.titles
    if n_untitled == len(titles):
        example = item_ids.item(0)
        raise ValueError(f"{path} has a title for none of the model's items, such as {example!r}")
    if n_untitled:
        note(f"{n_untitled:,} of the model's {len(titles):,} items have no title in {path}.")
    return titles


def title_column(items: "ndarray", titles: dict[Any, str] | None) -> dict[str, "ndarray"]:
    import numpy as np

    if titles is None:
        return {}
    return {"title": np.fromiter(map(titles.get, items.tolist()), object, items.size)}


def as_columns(top: "Recommendations", titles: dict[Any, str] | None) -> dict[str, "ndarray"]:
    """Recommendations as the columns of the output."""
    import numpy as np

    columns = {"user": top.user, "rank": top.rank, "item": top.item}
    if top.rating is not None:
        columns["rating"] = top.rating
    columns |= title_column(top.item, titles) | {"score": top.score}
    if top.because_of is not None:
        reasons = ("" if item is None else str(item) for item in top.because_of.tolist())
        columns["because_of"] = np.fromiter(reasons, object, len(top))
    return columns
