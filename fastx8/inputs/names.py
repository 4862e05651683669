"""What people call their columns. Each list holds plain names, in order of preference."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

# The columns of ratings, events and items. Each name may also end in "id".
ROLES = {
    "user": "user customer reviewer member person uid visitor client account session",
    "item": "item movie product book joke film isbn asin iid sku stockcode anime game song track "
    "artist video article business place",
    "rating": "rating score stars value overall bookrating",
    "count": "count quantity qty plays playcount listens listencount clicks views weight",
    "timestamp": "timestamp time date datetime ts ratedat createdat eventtime "
    "eventtimestamp eventdate invoicedate orderdate purchasedate transactiondate purchasedat "
    "clickedat viewedat playedat reviewedat unixreviewtime reviewdate",
    "title": "title movietitle booktitle name itemname productname description",
}

# The columns of a table of metrics.
TIMES = "timestamp datetime ts unixtime timegenerated createdat date time epoch"
HOSTS = "host hostname server machine node instance pod container service ip device dev iface"
LABELS = "label labels isanomaly anomaly anomalous isoutlier outlier"
# These may as well name a metric, so they are labels only if they hold nothing but 0 and 1.
WEAK_LABELS = "y class target incident"
ROW_NUMBERS = "id index row unnamed0 indexlevel0"
# A long table has a column that names the metric, and one with its value.
SERIES = "metric metrics metricname measurement field variable kpi"
WEAK_SERIES = "name series key counter sensor signal channel measure stat parameter item tag"
VALUES = "value metricvalue val reading"

# The columns of item features whose tags need no prefix, and others whose numbers are only codes.
TAGS = "tag tags tagid genre genres keyword keywords category categories"
CATEGORIES = "brand class type group department"

_KNOWN = set(" ".join([*ROLES.values(), TIMES, HOSTS, LABELS, ROW_NUMBERS, TAGS]).split())

# What a name suggests about a column of metrics. roles.py says what the values must show as well.
Hint = Literal[
    "", "timestamp", "date", "time", "maybe time", "host", "maybe host", "id", "row number",
    "label", "maybe label",
]  # fmt: skip
# The first entry that fits a name counts: whole names, and then patterns for its words.
_HINTS_BY_NAME: dict[str, Hint] = {
    "timestamp datetime": "timestamp",
    "time epoch": "time",
    TIMES: "date",
    "t step tick clock": "maybe time",
    "container service dev": "maybe host",
    HOSTS: "host",
    ROW_NUMBERS: "row number",
    LABELS: "label",
    WEAK_LABELS: "maybe label",
}
_UNIT = "[mun]?s|sec|seconds?|min|minutes?|h|hours?|days?|utc"
_HINTS_BY_WORDS: dict[str, Hint] = {
    r".* per .*|(.* )?(cpu|gc|io|wait|run|busy|idle|response) time( .*)?": "",
    rf"(.* )?(timestamp|datetime)( ({_UNIT}))?": "timestamp",
    r".* (date|at)|(event|start|end|created|updated|sample|log|local|utc|unix|epoch) time": "date",
    r"(.* )?(timestamp|datetime|time|ts|epoch|unix|elapsed)( .*)?": "maybe time",
    rf"({HOSTS.replace(' ', '|')}) (id|name)": "host",
    r"(?!.*\b(to|from|by|on) ).* host( ?name)?|cpu id": "maybe host",
    r".* id": "id",
}


@lru_cache(maxsize=2**16)
def words_of(name: str) -> str:
    """A name's words in lower case, whether spaces, punctuation or capitals divide them."""
    spaced = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", name))
    return spaced.lower().strip()


def plain(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return words_of(name).replace(" ", "")


def is_known(name: str) -> bool:
    """Whether this is a usual name of any column."""
    return plain(name) in _KNOWN or plain(name).removesuffix("id") in _KNOWN


def named(names: Sequence[str], wanted: str) -> list[int]:
    """The positions of the columns that have one of the `wanted` plain names, best first."""
    rank = {name: rank for rank, name in enumerate(wanted.split())}
    found = [(rank[name], p) for p, name in enumerate(map(plain, names)) if name in rank]
    return [position for _, position in sorted(found)]


def usual_column(names: Sequence[str], role: str) -> int | None:
    """The position of the column with the most usual name for one of `ROLES`."""
    found = named(names, " ".join(f"{x}id {x} {x}ids {x}s" for x in ROLES[role].split()))
    if len(found) > 1 and plain(names[found[0]]) == plain(names[found[1]]):
        both = [names[position] for position in found[:2]]
        raise ValueError(f"the columns {both} could each be the {role}; pass {role}=NAME")
    return found[0] if found else None


@lru_cache(maxsize=2**16)
def hint_of(name: str) -> Hint:
    """What a name suggests about a column of a table of metrics, or "". The values decide."""
    for names, hint in _HINTS_BY_NAME.items():
        if plain(name) in names.split():
            return hint
    for pattern, hint in _HINTS_BY_WORDS.items():
        if re.fullmatch(pattern, words_of(name)):
            return hint
    return ""
