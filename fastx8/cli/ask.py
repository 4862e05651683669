"""`fastx8 ratings ask`."""

import sys
from typing import Annotated, Any

import typer

import fastx8 as fx
from fastx8.cli.catalogue import TopN, as_columns, has_ratings, ids_option, known_ids, read_titles
from fastx8.cli.inputs import ModelFile, TitlesOptions
from fastx8.cli.output import Destination, note


def ask(
    model: ModelFile,
    destination: Destination,
    naming: TitlesOptions,
    item: Annotated[list[str] | None, ids_option("Ask about this item.")] = None,
    questions: Annotated[
        int, typer.Option(min=1, help="Without --item: how many well-known items to ask about.")
    ] = 11,
    n: TopN = 10,
) -> None:
    """Ask you to rate some items, and show your own top ten."""
    recommender = fx.load(model, fx.Recommender)
    known, counts = recommender.item_ids_, recommender.item_counts_
    names = read_titles(naming, known)
    if item:
        items = known_ids(item, known, "item")
    else:
        items = known[(-counts).argsort(kind="stable")[:questions]].tolist()
    titles = {each: (names or {}).get(each) or f"Item {each}" for each in items}
    if has_ratings(recommender):
        low, high = _scale_of(*recommender.rating_range_)
        note(f"Rate each from {low:g} to {high:g}. Press Enter to skip one, or q to finish.")
        answers, noun = _answers(titles, low, high), "ratings"
    else:
        note("Answer 1 for each that you would pick. Press Enter to skip one, or q to finish.")
        answers, noun = _answers(titles, 1, 1), "picks"
    top = as_columns(recommender.recommend_for(answers, n=n), names)
    note(f"From your {len(answers)} {noun}:" if answers else f"With no {noun}, a general list:")
    destination.write([{name: column for name, column in top.items() if name != "user"}])


def _scale_of(low: float, high: float) -> tuple[float, float]:
    """The ratings' range; -9.95 to 9.9 is surely a scale from -10 to 10."""
    slack = (high - low) / 100
    low, high = (round(end) if abs(round(end) - end) < slack else end for end in (low, high))
    return low, high


def _answers(titles: dict[Any, str], low: float, high: float) -> dict[Any, float]:
    skips = ("",) if low <= 0 <= high else ("", "0")
    answers: dict[Any, float] = {}
    for item, title in titles.items():
        while True:
            note(f"{title}: ", style="bold", end="")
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
