"""The options that say how to read a file, and the arguments that several commands share."""

import re
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fastx8 as fx
from fastx8.cli.output import note, working

if TYPE_CHECKING:
    from fastx8.inputs import Ratings, Table


def _reading(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Reading the file")


ModelFile = Annotated[Path, typer.Argument(help="A model that fit wrote.", metavar="MODEL")]
ModelOut = Annotated[Path, typer.Option("--out", "-o", help="The model file to write.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed for every random choice.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Use at most this many threads.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on this Dask cluster, from Parquet files."),
]


def listed(values: list[str] | None) -> list[str]:
    """The names in a repeatable option, each use of which may list several with commas."""
    return [name.strip() for value in values or [] for name in value.split(",")]


def load_model(path: Path, kind: str) -> Any:
    model = fx.load(path)
    if type(model).__name__ != kind:
        raise ValueError(f"{path} holds a {type(model).__name__}; this command needs a {kind}")
    return model


@dataclass
class ReadingOptions:
    """The command line's form of `fastx8.io.FileOptions`."""

    separator: Annotated[str | None, _reading("Between cells; \\t for a tab.")] = None
    decimal: Annotated[str | None, _reading("The decimal mark: . or ,")] = None
    encoding: Annotated[str | None, _reading("Such as cp1251.")] = None
    header: Annotated[bool | None, _reading("Whether a row names the columns.")] = None
    skip_rows: Annotated[int | None, _reading("Lines to skip at the top.", metavar="N")] = None
    skip_lines: Annotated[str | None, _reading("Skip lines that match.", metavar="REGEX")] = None
    names: Annotated[list[str] | None, _reading("Name the columns.", metavar="NAMES")] = None
    gaps: Annotated[list[str] | None, _reading("More spellings of a missing value.")] = None
    units: Annotated[
        list[str] | None, _reading("Endings of numbers, as k=1024.", metavar="UNIT=FACTOR")
    ] = None
    escape: Annotated[str | None, _reading("What stands before a quote in a cell.")] = None
    day_first: Annotated[
        bool | None, _reading("How to read 01/02/2024.", "--day-first/--month-first")
    ] = None
    sheet: Annotated[str | None, _reading("The sheet of a workbook.")] = None
    variable: Annotated[str | None, _reading("The array in a .mat or .npz file.")] = None

    def file_options(self) -> dict[str, Any]:
        """The keyword arguments that every reader takes."""
        options = {field.name: getattr(self, field.name) for field in fields(ReadingOptions)}
        try:
            pairs = (unit.rsplit("=", 1) for unit in listed(self.units))
            units = {ending: float(factor) for ending, factor in pairs}
        except ValueError:
            raise typer.BadParameter("--units takes pairs such as k=1024,%=1") from None
        return options | {
            "separator": self.separator and self.separator.replace("\\t", "\t"),
            "names": listed(self.names) or None,
            "gaps": listed(self.gaps) or None,
            "units": units or None,
        }


@dataclass
class TableOptions(ReadingOptions):
    features: Annotated[
        list[str] | None, _reading("Score only these columns.", metavar="COLUMNS")
    ] = None
    carry: Annotated[
        list[str] | None, _reading("More columns to pass on unscored.", metavar="COLUMNS")
    ] = None
    label: Annotated[str | None, _reading("The labels.", metavar="COLUMN")] = None
    time: Annotated[list[str] | None, _reading("The times.", metavar="COLUMN")] = None
    by: Annotated[list[str] | None, _reading("What tells hosts apart.", metavar="COLUMNS")] = None

    def roles(self) -> dict[str, Any]:
        """The keyword arguments of `as_table`."""
        lists = {name: listed(getattr(self, name)) or None for name in ("features", "time", "by")}
        return lists | {"carry": listed(self.carry), "label": self.label}

    def read(self, path: Path, **overrides: Any) -> "Table":
        return self.read_matching(path, None, **overrides)

    def read_matching(self, path: Path, names: Any, **overrides: Any) -> "Table":
        """The metrics that a model knows by `names`; by position if either side has none."""
        from fastx8.io import open_file, table_in

        roles, options = self.roles(), self.file_options()
        for name, value in overrides.items():
            (roles if name in roles else options)[name] = value
        with working(f"Reading {path}"), open_file(path, **options) as file:
            return table_in(file, roles, None if names is None else list(names))


@dataclass
class RatingsOptions(ReadingOptions):
    user: Annotated[str | None, _reading("The user ids.", metavar="COLUMN")] = None
    item: Annotated[str | None, _reading("The item ids.", metavar="COLUMN")] = None
    rating: Annotated[str | None, _reading("The ratings.", metavar="COLUMN")] = None
    timestamp: Annotated[str | None, _reading("The times.", metavar="COLUMN")] = None
    no_timestamp: Annotated[bool, _reading("Read no times.", "--no-timestamp")] = False
    missing: Annotated[float | None, _reading("The value that means not rated.")] = None
    skip_blank: Annotated[
        bool, _reading("Skip rows with a blank user, item or rating.", "--skip-blank")
    ] = False
    rows: Annotated[str | None, _reading("A matrix's rows.", metavar="users|items")] = None
    ignore: Annotated[
        list[str] | None, _reading("A matrix's columns to leave out.", metavar="COLUMNS")
    ] = None

    def read(self, path: Path) -> "Ratings":
        options = asdict(self) | self.file_options()
        options["ignore"] = listed(self.ignore)
        if options.pop("no_timestamp"):
            if self.timestamp is not None:
                raise typer.BadParameter("give --timestamp or --no-timestamp, not both")
            options["timestamp"] = False
        with working(f"Reading {path}"):
            ratings = fx.read_ratings(path, **options)
        sides = f"{ratings.n_users:,} users of {ratings.n_items:,} items"
        note(f"Read {len(ratings):,} ratings by {sides}.")
        if ratings.n_replaced:
            note(f"{ratings.n_replaced:,} more were replaced by a later rating of the same pair.")
        if ratings.n_skipped:
            note(f"{ratings.n_skipped:,} rows were skipped as blank or not rated.")
        return ratings


def _titles(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Titles")


@dataclass
class TitlesOptions:
    titles: Annotated[Path | None, _titles("A file of item ids and titles, as movies.csv.")] = None
    titles_item: Annotated[str | None, _titles("Its item ids.", "COLUMN")] = None
    titles_title: Annotated[str | None, _titles("Its titles.", "COLUMN")] = None
    titles_separator: Annotated[str | None, _titles("Between its cells.")] = None
    titles_encoding: Annotated[str | None, _titles("Its encoding, such as cp1251.")] = None
    titles_header: Annotated[bool | None, _titles("Whether a row names its columns.")] = None

    def read(self) -> dict[int | str, str] | None:
        """The title of each item in the file, or None if there is no file."""
        given = {name.removeprefix("titles_"): value for name, value in asdict(self).items()}
        if (path := given.pop("titles")) is None:
            if unused := [name for name, value in given.items() if value is not None]:
                raise typer.BadParameter(f"--titles-{unused[0]} needs --titles")
            return None
        given["separator"] = given["separator"] and given["separator"].replace("\\t", "\t")
        try:
            return fx.read_items(path, **given)
        except ValueError as error:  # its hints must not point to the options for the ratings
            hint = rf"(?<=pass )({'|'.join(given)})="
            raise ValueError(re.sub(hint, r"titles_\1=", str(error))) from None
