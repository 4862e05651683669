"""The schema of a table of metrics: one decision for files, frames, partitions and live batches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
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
from fastx8.inputs.roles import is_likely_metric, role_of
from fastx8.inputs.times import holds_times, is_time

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
    wanted = [] if features is None else as_list(features, "features")
    # Features that are no columns may be the metrics of a long table.
    has_features = features is not None and None not in map(columns.find, wanted)
    given = _given_positions(columns, wanted if has_features else [], time, by, label, carry)
    roles = _all_roles(columns, given, has_features)

    labels = given["label"] if label is not None else _label_columns(columns, roles)
    for position in _with_role(columns, roles, "maybe label"):
        roles[position] = "label" if position in labels else "metric"
    times = _time_columns(columns, roles) if time is None or time is True else given["time"]
    if len(times) > 2 or (time is True and not times):
        raise columns.error(f"found no one time column among {columns.names}; pass time=NAME")
    hosts = given["host"] if by is not None else _host_columns(columns, roles, times)

    metrics, series = _with_role(columns, roles, "metric"), []
    if has_features:
        roles |= dict.fromkeys({*metrics} - {*given["metric"]}, "unwanted")
        metrics = given["metric"]
    elif series := _series_columns(columns, roles, times, hosts):
        roles |= dict.fromkeys(series, "series")
    elif features is not None:
        columns.positions_of(wanted, "features")  # raises for those that are missing

    others = [position for position, role in roles.items() if role != "metric"]
    _refuse_repeated_names(columns, metrics + others)
    return Schema(
        metrics=list(map(str, wanted)) if series else columns.names_of(metrics),
        time=columns.names_of(times),
        hosts=columns.names_of(hosts),
        label=columns.name_of(labels[0]) if labels else None,
        categories=[] if series else columns.names_of(_with_role(columns, roles, "category")),
        series=columns.names_of(series),
        value=columns.name_of(metrics[0]) if series else None,
        left_out={columns.name_of(position): _REASONS[roles[position]] for position in others},
        columns=columns.names or [],
    )


def _given_positions(
    columns: Columns, features: list[Column], time: Any, by: Any, label: Any, carry: Any
) -> dict[str, list[int]]:
    """The columns that the caller gave each role."""

    def positions(argument: str, value: Any) -> list[int]:
        if value is None or value is False:
            return []
        listed = [value] if argument == "label" else as_list(value, argument, takes_one=True)
        return columns.positions_of(listed, argument)

    given = {
        "carried": columns.positions_of(as_list(carry, "carry"), "carry"),
        "time": [] if time is True else positions("time", time),
        "host": positions("by", by),
        "label": positions("label", label),
        "metric": columns.positions_of(features, "features"),
    }
    if both := {*given["metric"]} & {*given["carried"], *given["label"]}:
        name = columns.name_of(min(both))
        raise columns.error(f"{name!r} is among the features, so carry= or label= cannot name it")
    return given


def _all_roles(columns: Columns, given: dict[str, list[int]], has_features: bool) -> dict[int, str]:
    """Each column's role, in their order: the one that it was given, or else what it looks like."""
    roles = {position: role for role, positions in given.items() for position in positions}
    free = [position for position in range(columns.width) if position not in roles]
    if columns.is_text:  # one pass parses all that is likely to be numbers
        likely = [] if has_features else [p for p in free if is_likely_metric(columns, p)]
        columns.load(range(columns.width), floats=given["metric"] + likely)
    roles |= {p: role_of(columns, p) for p in free if not columns.is_void(p)}
    return dict(sorted(roles.items()))


def _with_role(columns: Columns, roles: dict[int, str], role: str, usual: str = "") -> list[int]:
    """The columns of one role. Those with one of the `usual` names come first."""
    positions = [position for position in roles if roles[position] == role]
    best = named(columns.names_of(positions), usual) if usual else []
    return list(dict.fromkeys([positions[n] for n in best] + positions))


def _refuse_repeated_names(columns: Columns, positions: list[int]) -> None:
    counts = Counter(columns.names_of(positions))
    if len(counts) < len(positions):
        raise columns.repeated(*counts.most_common(1)[0])


def _label_columns(columns: Columns, roles: dict[int, str]) -> list[int]:
    """The one column of labels, if there is any."""
    sure = _with_role(columns, roles, "label", LABELS)
    return (sure or _with_role(columns, roles, "maybe label", WEAK_LABELS))[:1]


def _host_columns(columns: Columns, roles: dict[int, str], times: list[int]) -> list[int]:
    """The best column of hosts, and any others that tell apart rows of one host and time."""
    hosts = list(filter(columns.head, _with_role(columns, roles, "host", HOSTS)))
    if not times:
        return hosts[:1]
    return hosts[:1] + _telling_apart(columns, times + hosts[:1], hosts[1:])


def _time_columns(columns: Columns, roles: dict[int, str]) -> list[int]:
    """The best of the columns of times; or a date and a time of day, if they come apart."""
    candidates = _with_role(columns, roles, "time", TIMES)
    firsts = {position: "".join(columns.head(position)[:1]) for position in candidates}
    filled = [position for position in candidates if firsts[position]] or candidates
    dates = [p for p in filled if is_time(firsts[p]) and ":" not in firsts[p]]
    clocks = [p for p in filled if ":" in firsts[p][:3]]
    if dates and clocks and filled[0] in (dates[0], clocks[0]):
        return [dates[0], clocks[0]]
    finer = [p for p in filled if p not in dates and plain(columns.name_of(p)) in TIMES.split()]
    # A column that only counts, such as `step`, gives way to one of dates.
    dated = [p for p in filled if holds_times(columns, p)] if len(filled) > 1 else []
    return (finer or dated or filled)[:1]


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


def _series_columns(
    columns: Columns, roles: dict[int, str], times: list[int], hosts: list[int]
) -> list[int]:
    """The columns that name the metrics of a long table. A wide table has none."""
    texts = [position for position, role in roles.items() if role in ("category", "text")]
    found = named(columns.names_of(texts), f"{SERIES} {WEAK_SERIES}")
    if not found:
        return []
    first = texts.pop(found[0])
    numbers = columns.names_of(_with_role(columns, roles, "metric"))
    # A name such as `metric` shows a long table by itself. One such as `name` needs a `value`.
    is_sure, values = plain(columns.name_of(first)) in SERIES.split(), named(numbers, VALUES)
    if times and len(numbers) == 1 and (is_sure or values):
        keys = times + hosts
        more = texts + [p for p, role in roles.items() if role in ("id", "host") and p not in keys]
        return [first, *_telling_apart(columns, [*keys, first], more)]
    if not (is_sure and values) or not (times or len(columns.coded(first)[1]) > 1):
        return []
    both = f"{columns.name_of(first)!r} and {numbers.pop(values[0])!r}"
    problem = "it has no times; name them with time="
    if times:
        problem = f"{numbers[:10]} hold numbers too; name keys with by=, and others with carry="
    raise columns.error(
        f"{both} make this a long table, but {problem}; or name the columns to score with features="
    )
