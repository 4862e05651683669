"""Reading a file that holds ratings, events or pairs of a user and an item."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fastx8 as fx
from fastx8.cli.inputs import RatingsOptions, ReadingOptions
from fastx8.cli.output import note, working

if TYPE_CHECKING:
    from fastx8.inputs import Columns, Events, Keys, Ratings

_PANEL = "Reading the file"
_RATINGS_ONLY = ("rating", "missing", "rows", "ignore")


def _column(help: str) -> Any:
    return typer.Option(help=help, metavar="COLUMN", rich_help_panel=_PANEL)


@dataclass
class InteractionOptions(RatingsOptions):
    events: Annotated[
        bool,
        typer.Option("--events", help="Rows are clicks or purchases.", rich_help_panel=_PANEL),
    ] = False
    count: Annotated[str | None, _column("How many times each event happened.")] = None

    def given_for_ratings(self) -> list[str]:
        return [name for name in _RATINGS_ONLY if getattr(self, name) is not None]

    def wants_events(self) -> bool:
        return self.events or self.count is not None

    def roles(self, events: bool) -> dict[str, Any]:
        """The arguments that say which rows and columns to read, as ratings or as events."""
        if self.no_timestamp and self.timestamp is not None:
            raise typer.BadParameter("give --timestamp or --no-timestamp, not both")
        timestamp = False if self.no_timestamp else self.timestamp
        roles = {"user": self.user, "item": self.item, "timestamp": timestamp}
        if not events:
            if self.wants_events():
                raise typer.BadParameter("a model of ratings takes no --events or --count")
            skips = {"missing": self.missing, "skip_blank": self.skip_blank}
            return roles | skips | {"rating": self.rating}
        if unused := self.given_for_ratings():
            raise typer.BadParameter(f"events take no --{unused[0]}")
        return roles | {"count": self.count}

    def are_events(self, columns: "Columns") -> bool:
        """Whether the columns can only be events: none is left that might hold ratings."""
        from fastx8.inputs import find_event_roles, usual_column

        if self.given_for_ratings():
            return False
        try:
            at = find_event_roles(columns, **self.roles(events=True))
        except ValueError:
            return False
        if columns.names is None:
            return at.get("count") != 2 and len(at) == columns.width
        has_rating = usual_column(columns.names, "rating") is not None
        return not has_rating and ("count" in at or len(at) == columns.width)

    def read_ratings(self, path: Path) -> "Ratings":
        own = {field.name: getattr(self, field.name) for field in fields(RatingsOptions)}
        return RatingsOptions(**own).read(path)

    def read_as(self, path: Path, events: bool) -> "Ratings | Events":
        roles = self.roles(events)
        if not events:
            return self.read_ratings(path)
        with working(f"Reading {path}"):
            found = fx.read_events(path, **roles, **self.file_options())
        note(f"Read {len(found):,} events by {found.n_users:,} users of {found.n_items:,} items.")
        if found.n_skipped:
            note(f"{found.n_skipped:,} rows were skipped for a blank, or a count of zero or less.")
        return found

    def read_either(self, path: Path) -> "Ratings | Events":
        """Ratings; or events, if the options say so or the file can hold nothing else."""
        try:
            return self.read_as(path, self.wants_events())
        except ValueError as error:
            if self.wants_events():
                raise
            problem = ValueError(str(error).replace("read_events reads", "--events reads"))
        # A pipe cannot be read a second time.
        if (path.is_file() or path.is_dir()) and self._holds_events(path):
            return self.read_as(path, events=True)
        raise problem

    def _holds_events(self, path: Path) -> bool:
        from fastx8.io import open_columns, open_file

        try:
            with open_file(path, **self.file_options()) as file:
                return self.are_events(open_columns(file))
        except ValueError:
            return False


@dataclass
class PairOptions(ReadingOptions):
    user: Annotated[str | None, _column("The user ids.")] = None
    item: Annotated[str | None, _column("The item ids.")] = None

    def read(self, path: Path) -> "tuple[Keys, Keys]":
        """The users and the items of a file's rows, in its order."""
        from fastx8.inputs import find_roles, read_interactions
        from fastx8.io import open_columns, open_file

        with working(f"Reading {path}"), open_file(path, **self.file_options()) as file:
            columns, given = open_columns(file), {"user": self.user, "item": self.item}
            if columns.names is None:  # any ratings and times come after the ids
                given = {"user": self.user or "0", "item": self.item or "1"}
            return read_interactions(columns, find_roles(columns, given))[:2]
