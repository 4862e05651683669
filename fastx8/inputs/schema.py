"""The schema of a table of metrics: one decision for files, frames, partitions and live batches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fastx8.inputs.columns import Column, Columns
from fastx8.inputs.ids import combined
from fastx8.inputs.names import (
    HOSTS,
    LABELS,
    SERIES,
    TIMES,
    VALUES,
    WEAK_LABELS,
    WEAK_SERIES,
    named,
    plain,
)
from fastx8.inputs.roles import hint_for, role_of
from fastx8.inputs.times import is_time

_REASONS = {
    "time": "it holds times",
    "host": "it says which host",
    "label": "it holds labels",
    "id": "it holds ids",
    "category": "it holds categories",
    "text": "it holds no numbers",
    "series": "it names the metrics",
    "carried": "carry names it",
    "unwanted": "it is not among the features",
}


@dataclass(frozen=True)
class Schema:
    """What each column of a table is. `Schema(**dataclasses.asdict(schema))` is a copy.

    Attributes
    ----------
    metrics : list of str
        The columns that are scored, or the metrics that a long table names.
    time : list of str
        Nothing, the column of times, or one of dates and one of times of day.
    hosts : list of str
        The columns that together say which host a row is from.
    label : str or None
    categories : list of str
        Text or categorical columns with few values.
    series : list of str
        In a long table, the columns that together name the metric.
    value : str or None
        In a long table, the column of values.
    left_out : dict of str to str
        Why each column that is no metric is none.
    columns : list of str
        All the columns, in order, which names those of later rows that come with no header.
    day_first : bool or None
        The order of day and month, once the dates have shown it.
    clock_counts : bool
        Whether the times only count, so that later ones stay numbers however large they grow.
    """

    metrics: list[str]
    time: list[str] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)
    label: str | None = None
    categories: list[str] = field(default_factory=list)
    series: list[str] = field(default_factory=list)
    value: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    day_first: bool | None = None
    clock_counts: bool = False

    def __post_init__(self) -> None:
        # A schema may come from a saved model, which may be damaged.
        lists = self.metrics, self.time, self.hosts, self.categories, self.series, self.columns
        if not (
            all(isinstance(names, list) and set(map(type, names)) <= {str} for names in lists)
            and all(isinstance(name, str | None) for name in (self.label, self.value))
            and isinstance(self.left_out, dict)
            and len(self.time) <= 2
        ):
            raise ValueError("a schema must hold the names of columns")


def as_list(given: Any, argument: str, takes_one: bool = False) -> list[Any]:
    """The columns that an argument lists."""
    if takes_one and isinstance(given, str | int) and not isinstance(given, bool):
        return [given]
    if isinstance(given, str | bytes | dict) or not hasattr(given, "__iter__"):
        raise TypeError(f"{argument} must be a list of columns; got {given!r}")
    return list(given)


def decide_schema(
    columns: Columns,
    features: Sequence[Column] | None = None,
    time: Column | Sequence[Column] | bool | None = None,
    by: Column | Sequence[Column] | bool | None = None,
    label: Column | None = None,
    carry: Sequence[Column] = (),
) -> Schema:
    """The schema of `columns`. The arguments are those of `as_table`."""

    def given(argument: str, value: Any) -> list[int]:
        if value is None or value is False:
            return []
        return columns.positions_of(as_list(value, argument, takes_one=True), argument)

    chosen = {
        "carried": columns.positions_of(as_list(carry, "carry"), "carry"),
        "time": given("time", None if time is True else time),
        "host": given("by", by),
        "label": given("label", label if label is None or label is False else [label]),
    }
    # Features that are no columns may be the metrics of a long table.
    wanted = [] if features is None else as_list(features, "features")
    has_features = features is not None and None not in map(columns.find, wanted)
    chosen["metric"] = columns.positions_of(wanted, "features") if has_features else []
    if both := {*chosen["metric"]} & {*chosen["carried"], *chosen["label"]}:
        name = columns.name_of(min(both))
        raise columns.error(f"{name!r} is among the features, so carry= or label= cannot name it")
    roles = {position: role for role, positions in chosen.items() for position in positions}

    free = [position for position in range(columns.width) if position not in roles]
    numbers = [] if has_features else [p for p in free if _is_likely_metric(columns, p)]
    columns.load(range(columns.width), floats=chosen["metric"] + numbers)
    roles |= {p: role_of(columns, p) for p in free if not columns.is_void(p)}
    roles = dict(sorted(roles.items()))

    def found(role: str, preferred: str = "") -> list[int]:
        positions = [position for position in roles if roles[position] == role]
        best = named(list(map(columns.name_of, positions)), preferred) if preferred else []
        return list(dict.fromkeys([positions[n] for n in best] + positions))

    labels = chosen["label"]
    if label is None:
        labels = (found("label", LABELS) + found("maybe label", WEAK_LABELS))[:1]
    roles |= {p: "label" if p in labels else "metric" for p in found("maybe label")}
    times = chosen["time"]
    if time is None or time is True:
        times = _time_columns(columns, found("time", TIMES))
    if len(times) > 2 or (time is True and not times):
        raise columns.error(f"found no one time column among {columns.names}; pass time=NAME")
    hosts = chosen["host"]
    if by is None:
        hosts = [position for position in found("host", HOSTS) if columns.head(position)]
        hosts[1:] = _telling_apart(columns, times + hosts[:1], hosts[1:] if times else [])

    series = []
    if times and not has_features:
        series = _series_columns(columns, roles, times + hosts)
    if features is not None and not series:
        columns.positions_of(wanted, "features")  # raises for those that are missing
    roles |= dict.fromkeys(series, "series")
    metrics = chosen["metric"] if has_features else found("metric")
    if has_features:
        roles |= dict.fromkeys({*found("metric")} - {*metrics}, "unwanted")

    def names(positions: Sequence[int]) -> list[str]:
        return list(map(columns.name_of, positions))

    others = [position for position in roles if roles[position] != "metric"]
    counts = Counter(names(metrics + others))
    if len(counts) < counts.total():
        raise columns.repeated(*counts.most_common(1)[0])
    schema = Schema(
        names(metrics),
        names(times),
        names(hosts),
        columns.name_of(labels[0]) if labels else None,
        names(found("category")),
        left_out={columns.name_of(position): _REASONS[roles[position]] for position in others},
        columns=columns.names or [],
    )
    if series:
        value, wide = schema.metrics[0], list(map(str, wanted))
        return replace(schema, metrics=wide, series=names(series), value=value, categories=[])
    return schema


def _is_likely_metric(columns: Columns, position: int) -> bool:
    """Whether to parse a column of a text file as numbers at once. Keys must stay as written."""
    hint = hint_for(columns, position)
    if hint in ("clock", "first") and columns.is_text:
        return not all(cell[:9].isdigit() and len(cell) > 9 for cell in columns.head(position))
    return not hint


def _time_columns(columns: Columns, candidates: list[int]) -> list[int]:
    """The best of the columns of times; or a date and a time of day, if they come apart."""
    firsts = {position: "".join(columns.head(position)[:1]) for position in candidates}
    filled = [position for position in candidates if firsts[position]] or candidates
    dates = [p for p in filled if is_time(firsts[p]) and ":" not in firsts[p]]
    clocks = [p for p in filled if ":" in firsts[p][:3]]
    if dates and clocks and filled[0] in (dates[0], clocks[0]):
        return [dates[0], clocks[0]]
    finer = [p for p in filled if p not in dates and plain(columns.name_of(p)) in TIMES.split()]
    return (finer or filled)[:1]


def _telling_apart(columns: Columns, keys: list[int], candidates: list[int]) -> list[int]:
    """Those of `candidates` that tell apart rows which `keys`, and the ones before, do not."""
    if not candidates:
        return []
    groups = combined([columns.coded(position)[0] for position in keys])
    needed = []
    for position in candidates:
        if len(groups.ids) == columns.n_rows:
            break
        finer = combined([groups.codes, columns.coded(position)[0]])
        if len(finer.ids) > len(groups.ids):
            groups = finer
            needed.append(position)
    return needed


def _series_columns(columns: Columns, roles: dict[int, str], keys: list[int]) -> list[int]:
    """The columns that name the metrics of a long table. A wide table has none."""
    texts = [position for position, role in roles.items() if role in ("category", "text")]
    names = [columns.name_of(position) for position in texts]
    found = named(names, f"{SERIES} {WEAK_SERIES}")
    if not found:
        return []
    numbers = [columns.name_of(position) for position, role in roles.items() if role == "metric"]
    values = named(numbers, VALUES)
    if values and len(numbers) == 1:
        first = texts.pop(found[0])
        more = texts + [p for p, role in roles.items() if role in ("id", "host") and p not in keys]
        return [first, *_telling_apart(columns, [*keys, first], more)]
    if values and named(names, SERIES):
        raise columns.error(
            f"{names[found[0]]!r} and {numbers.pop(values[0])!r} make this a long table, but "
            f"{numbers[:10]} hold numbers too; name them with by= if they are keys, or with "
            "carry=; or name the columns to score with features="
        )
    return []
