"""The options that say how to read a file, and the arguments that several commands share."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

import fastx8 as fx
from fastx8.cli.output import note, working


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
class _FileOptions:
    separator: Annotated[str | None, _reading("Between cells; \\t for a tab.")] = None
    decimal: Annotated[str | None, _reading("The decimal mark: . or ,")] = None
    encoding: Annotated[str | None, _reading("Such as cp1251.")] = None
    header: Annotated[bool | None, _reading("Whether a row names the columns.")] = None
    variable: Annotated[str | None, _reading("The array in a .mat or .npz file.")] = None

    def __post_init__(self) -> None:
        self.separator = self.separator and self.separator.replace("\\t", "\t")


@dataclass
class TableOptions(_FileOptions):
    features: Annotated[
        list[str] | None, _reading("Score only these columns.", metavar="COLUMNS")
    ] = None
    carry: Annotated[
        list[str] | None, _reading("More columns to pass on unscored.", metavar="COLUMNS")
    ] = None
    label: Annotated[str | None, _reading("The labels.", metavar="COLUMN")] = None

    def read(self, path: Path, **overrides: Any) -> Any:
        lists = {"features": listed(self.features) or None, "carry": listed(self.carry)}
        options: dict[str, Any] = asdict(self) | lists | overrides
        with working(f"Reading {path}"):
            return fx.read_table(path, **options)

    def read_matching(self, path: Path, names: Any, **overrides: Any) -> Any:
        """The metrics that a detector knows by `names`; by position if either side has none."""
        from fastx8.io.files import MissingColumnError

        if names is None:
            return self.read(path)
        try:
            table = self.read(path, features=list(names), **overrides)
        except MissingColumnError:
            if (table := self.read(path)).feature_names is None:
                return table
            raise
        return replace(table, feature_names=list(names))  # the file may spell them in another case


@dataclass
class RatingsOptions(_FileOptions):
    user: Annotated[str | None, _reading("The user ids.", metavar="COLUMN")] = None
    item: Annotated[str | None, _reading("The item ids.", metavar="COLUMN")] = None
    rating: Annotated[str | None, _reading("The ratings.", metavar="COLUMN")] = None
    timestamp: Annotated[str | None, _reading("The times.", metavar="COLUMN")] = None
    no_timestamp: Annotated[bool, _reading("Read no times.", "--no-timestamp")] = False
    missing: Annotated[
        float | None, _reading("The file is a matrix, where this value means not rated.")
    ] = None
    rows: Annotated[str | None, _reading("A matrix's rows.", metavar="users|items")] = None
    ignore: Annotated[
        list[str] | None, _reading("A matrix's columns to leave out.", metavar="COLUMNS")
    ] = None

    def read(self, path: Path) -> Any:
        options: dict[str, Any] = asdict(self) | {"ignore": listed(self.ignore)}
        if options.pop("no_timestamp"):
            options["timestamp"] = False
        with working(f"Reading {path}"):
            ratings = fx.read_ratings(path, **options)
        sides = f"{ratings.n_users:,} users of {ratings.n_items:,} items"
        note(f"Read {len(ratings):,} ratings by {sides}.")
        if ratings.n_replaced:
            note(f"{ratings.n_replaced:,} more were replaced by a later rating of the same pair.")
        return ratings
