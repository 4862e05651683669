"""What people call their columns, and how they write numbers and gaps."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from fastx8.inputs.columns import USUAL_NAMES
from fastx8.inputs.schema import LABELS, ROW_KEYS

TITLES = ("title", "movietitle", "booktitle", "name", "itemname", "productname", "description")
# These may as well name a metric, so they are labels only if they hold nothing but 0 and 1.
WEAK_LABELS = ("y", "class", "target", "incident")
_USUAL = {*TITLES, *LABELS, *ROW_KEYS, *(name for role in USUAL_NAMES.values() for name in role)}

GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n")
NUMBER = re.compile(r"[-+]?(([0-9][0-9.,]*|[.,][0-9]+)([eE][-+]?[0-9]+)?|inf|infinity)", re.I)
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
# These two are patterns for both Python and Arrow.
FLOAT = r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity|nan)"
# Unlike 1,234, these cannot be read as thousands.
DECIMAL_COMMA = r"[-+]?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)([eE][-+]?\d+)?"


@lru_cache(maxsize=2**16)
def plain(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", name)).lower()


def is_usual(name: str) -> bool:
    return not {plain(name), plain(name).removesuffix("id")}.isdisjoint(_USUAL)


def first_named(names: Sequence[str], wanted: Sequence[str]) -> int | None:
    """The position of the column that has the earliest of the `wanted` plain names."""
    spelled = [plain(name) for name in names]
    return next((spelled.index(name) for name in wanted if name in spelled), None)
