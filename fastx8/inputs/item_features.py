"""What is known about items besides who chose them: tags, categories and numbers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastx8._base.checks import read_only, require_memory
from fastx8._base.lazy import pa, pc
from fastx8._kernels.ratings.grouping import SparseRows, offsets_from
from fastx8.inputs.arrow import as_cells, as_text, matches, to_numpy
from fastx8.inputs.catalogues import item_column, read_item_ids, title_column
from fastx8.inputs.cells import read_category, read_numbers
from fastx8.inputs.columns import Column, Columns, as_columns
from fastx8.inputs.ids import IdIndex, as_ids, encode
from fastx8.inputs.names import CATEGORIES, TAGS, named, plain
from fastx8.inputs.roles import role_of

_YEAR = r"\((?P<year>(?:18|19|20)\d\d)\)\s*$"


@dataclass(frozen=True, eq=False)
class ItemFeatures:
    """Tags and numbers by item. `as_item_features` and `read_item_features` build it.

    Attributes
    ----------
    index : IdIndex
        The items, sorted.
    tags : SparseRows
        For each item, its sorted positions in `tag_names`. Every value is 1.
    tag_names : ndarray of str
        Sorted. One from a column such as tags or genres is as written; another is "brand=Acme".
    numbers : ndarray of float32 of shape (n_items, n_numbers)
        NaN is a gap.
    number_names : list of str
    """

    index: IdIndex
    tags: SparseRows
    tag_names: np.ndarray
    numbers: np.ndarray
    number_names: list[str]

    def __len__(self) -> int:
        return len(self.index)

    def __repr__(self) -> str:
        sizes = f"{len(self.tag_names):,} tags and {len(self.number_names):,} numbers"
        return f"<ItemFeatures: {sizes} for {len(self):,} items>"


def as_item_features(data: Any, item: Column | None = None) -> ItemFeatures:
    """Check the features of items.

    Parameters
    ----------
    data : mapping, pandas, Polars or Arrow table, or ItemFeatures
        A mapping gives each item a list of tags, or a vector of floats. A table has a row for each
        item, or one for each of its tags. There, text and lists are tags, with `A|B` as two;
        numbers and lists of floats are numbers; and a title gives only its year, as in `Up (2009)`.
    item : str or int, optional
        A table's column of item ids, if it has no usual name.

    Returns
    -------
    ItemFeatures

    Examples
    --------
    >>> as_item_features({7: ["comedy", "drama"], 8: ["drama"]})
    <ItemFeatures: 2 tags and 0 numbers for 2 items>
    """
    if item is not None and isinstance(data, ItemFeatures | Mapping):
        raise TypeError(f"item= names a column of a table; got a {type(data).__name__}")
    if isinstance(data, ItemFeatures):
        return data
    columns = _from_mapping(data) if isinstance(data, Mapping) else as_columns(data)
    if columns is None:
        raise TypeError(
            "item features must be a mapping from item to tags, a table, or what "
            f"read_item_features returns; got {type(data).__name__}"
        )
    ids_at = item_column(columns, item)
    columns.load(range(columns.width), integers=[ids_at])
    codes, ids = read_item_ids(columns, ids_at)
    index, order = IdIndex.sorting(ids, "item")
    owners = np.argsort(order)[codes]

    tags, numbers = _features_in(columns, ids_at, is_long=len(ids) < columns.n_rows)
    if not (tags or numbers) or not len(index):
        raise columns.error("found no tags or numbers beside the item ids")
    tag_rows, tag_names = _grouped(tags, owners, len(index))
    by_item = _one_row_each(columns, numbers, owners, index)
    return ItemFeatures(index, tag_rows, tag_names, read_only(by_item), list(numbers))


def _from_mapping(features: Mapping[Any, Any]) -> Columns:
    def listed(item: Any, values: Any) -> list[Any]:
        if isinstance(values, str):
            return values.split("|")
        if isinstance(values, Mapping | bytes) or not isinstance(values, Iterable):
            raise TypeError(f"item {item!r} needs a list of tags or of floats; got {values!r}")
        if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
            return values.astype(float).tolist()
        return list(values)

    lists = [listed(item, values) for item, values in features.items()]
    kinds = {type(value) for values in lists for value in values}
    if all(issubclass(kind, str | Integral) for kind in kinds):
        name, lists = "tags", [list(map(str, values)) for values in lists]
    elif all(issubclass(kind, Real) for kind in kinds):
        name, lists = "vector", [list(map(float, values)) for values in lists]
    else:
        found = sorted(kind.__name__ for kind in kinds)
        raise TypeError(f"item features must be all tags or all floats, or a table; got {found}")
    ids = as_ids(list(features), "the items of the features")
    return Columns(["item", name], [as_cells(ids), as_cells(lists)], len(ids))


def _features_in(
    columns: Columns, ids_at: int, is_long: bool
) -> tuple[list[tuple[str, pa.ChunkedArray]], dict[str, np.ndarray]]:
    """The columns of lists of tags, each with a prefix for them; and the columns of numbers."""
    tags, numbers = [], {}
    titles_at = title_column(columns, ids_at) if columns.names or columns.width > 2 else None
    skipped = {ids_at, *named(columns.names or [], "userid user")}  # who gave a tag is no feature
    for position in range(columns.width):
        if position in skipped or columns.is_void(position):
            continue
        name, cells = columns.name_of(position), columns.cells(position)
        prefix = "" if columns.names is None or plain(name) in TAGS.split() else f"{name}="
        if position == titles_at:
            years = pc.extract_regex(as_text(cells), _YEAR).flatten()[0]
            if years.null_count < len(years):
                numbers[f"year of {name}"] = to_numpy(years, float, np.nan)
        elif hasattr(cells.type, "value_field"):  # any of Arrow's types of lists
            if pa.types.is_floating(cells.type.value_type):
                numbers |= _vectors(columns, position)
            else:
                tags.append((prefix, cells))
        elif (role := role_of(columns, position)) != "time":
            has_codes = is_long or plain(name) in (*TAGS.split(), *CATEGORIES.split())
            if role in ("metric", "maybe label") and not (has_codes and _are_codes(cells)):
                numbers[name] = read_numbers(columns, [position])[:, 0]
            else:
                tags.append((prefix, pc.split_pattern(as_text(cells), "|")))
    return tags, numbers


def _are_codes(cells: pa.ChunkedArray) -> bool:
    """Whether numbers may stand for categories: none has a fraction."""
    return not matches(as_text(cells), r".*\.\d*[1-9].*").any()


def _vectors(columns: Columns, position: int) -> dict[str, np.ndarray]:
    """A column of lists of floats, such as embeddings. An empty one is all gaps."""
    cells, name = columns.cells(position), columns.name_of(position)
    sizes = to_numpy(pc.list_value_length(cells), np.int64, 0)
    size = int(sizes.max(initial=0))
    if (is_other := (sizes != size) & (sizes > 0)).any():
        row = is_other.argmax()
        raise columns.error(
            f"{name!r} has {size} numbers in one row, and {sizes[row]} in row {row}"
        )
    require_memory(4.0 * size * len(cells), f"the vectors in {name!r}")
    vectors = np.full((len(cells), size), np.nan, np.float32)
    flat = to_numpy(pc.list_flatten(cells), np.float32, np.nan)
    vectors[sizes > 0] = flat.reshape((sizes > 0).sum(), size)
    return {f"{name}[{n}]": column for n, column in enumerate(vectors.T)}


def _grouped(
    tags: list[tuple[str, pa.ChunkedArray]], owners: np.ndarray, n_items: int
) -> tuple[SparseRows, np.ndarray]:
    """Each item's distinct tags, and the tags' names."""
    items, codes = [np.empty(0, int)], [np.empty(0, int)]
    names: list[str] = []
    for prefix, lists in tags:
        keys = read_category(pc.list_flatten(lists))
        sizes = to_numpy(pc.list_value_length(lists), np.int64, 0)
        items.append(owners.repeat(sizes)[keys.codes >= 0])
        codes.append(keys.codes[keys.codes >= 0] + len(names))
        # pandas spells the code 7 as 7.0 in a column with gaps.
        names += [prefix + re.sub(r"^(\d+)\.0$", r"\1", tag) for tag in keys.ids]
    merged = encode(np.array(names, object), "tags").sorted()
    pairs = np.unique((np.concatenate(items) << 32) + merged.codes[np.concatenate(codes)])
    offsets = offsets_from(np.bincount(pairs >> 32, minlength=n_items))
    rows = SparseRows.of(offsets, pairs.astype(np.int32), np.ones(pairs.size, np.float32))
    return rows, read_only(merged.ids.astype(object))


def _one_row_each(
    columns: Columns, numbers: dict[str, np.ndarray], owners: np.ndarray, index: IdIndex
) -> np.ndarray:
    by_item = np.full((len(numbers), len(index)), np.nan, np.float32)
    for row, (name, values) in zip(by_item, numbers.items(), strict=True):
        if (is_wild := abs(values) > np.finfo(np.float32).max).any():
            raise columns.error(f"{name!r} must hold finite numbers; got {values[is_wild][0]}")
        is_filled = ~np.isnan(values)
        items, values = owners[is_filled], values[is_filled].astype(np.float32)
        row[items] = values
        if (differs := row[items] != values).any():
            raise columns.error(
                f"item {index.ids.item(items[differs][0])!r} has two values of {name!r}"
            )
    return np.ascontiguousarray(by_item.T)
