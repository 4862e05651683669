"""`fastx8 ratings ask`."""

import sys
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from fastx8.cli.catalogue import TitlesFile, TopN, as_columns, known_ids, read_titles
from fastx8.cli.inputs import ModelFile, load_model
from fastx8.cli.output import Destination, note


def ask(
    model: ModelFile,
    destination: Destination,
    titles: TitlesFile = None,
    item: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Ask about this item. Repeat it for more."),
    ] = None,
    questions: Annotated[
        int, typer.Option(min=1, help="Without --item: how many well-known items to ask about.")
    ] = 11,
    n: TopN = 10,
) -> None:
    """Ask you to rate some items, and show your own top ten."""
    recommender = load_model(model, "Recommender")
    known, counts = recommender.item_ids_, recommender.item_counts_
    names = read_titles(titles, known)
    if item:
        items = known_ids(item, known, "item")
    else:
        items = known[(-counts).argsort(kind="stable")[:questions]].tolist()
    answers = _interview(dict.fromkeys(items), names or {}, *_scale_of(recommender))
    top = recommender.recommend_for(answers, n=n)
    note(f"From your {len(answers)} ratings:" if answers else "With no ratings, a general list:")
    destination.write([as_columns(top, names, with_user=False)])


def _scale_of(recommender: Any) -> tuple[float, float]:
    """The ratings' range; -9.95 to 9.9 is surely a scale from -10 to 10."""
    low, high = recommender.rating_range_
    slack = (high - low) / 100
    low, high = (round(end) if abs(round(end) - end) < slack else end for end in (low, high))
    return low, high


def _interview(items: Iterable[Any], names: dict, low: float, high: float) -> dict[Any, float]:
    skips = ("",) if low <= 0 <= high else ("", "0")
    note(
        f"Rate each from {low:g} to {high:g}. Press Enter if you have not seen it, or q to finish."
    )
    answers: dict[Any, float] = {}
    for item in items:
        while True:
            note(f"{names.get(item) or f'Item {item}'}: ", style="bold", end="")
            line = sys.stdin.readline()
            answer = line.strip().lower()
            if not (line and sys.stdin.isatty()):
                note(answer)
            if not line or answer == "q":
                return answers
            if answer in skips:
                break
            if low <= (rating := _as_number(answer)) <= high:
                answers[item] = rating
                break
            note(f"{answer!r} is not a number from {low:g} to {high:g}. Try again.")
    return answers


def _as_number(answer: str) -> float:
    try:
        return float(answer.replace(",", "."))
    except ValueError:
        return float("nan")
