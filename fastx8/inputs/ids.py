"""Users' own ids, all integers or all strings, and their positions."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastx8._base.caching import cached_property
from fastx8._base.checks import read_only
from fastx8._kernels.ratings.hashing import build_table, factorize, look_up
from fastx8._kernels.ratings.texts import factorize_texts

MAX_IDS = 2**31 - 1


class Keys(NamedTuple):
    """A column of ids: row n holds `ids[codes[n]]`, or nothing if its int32 code is -1."""

    codes: np.ndarray
    ids: np.ndarray

    def only(self, is_kept: np.ndarray) -> "Keys":
        """Without the ids that no row has, and with -1 for those that the mask does not keep."""
        is_used = np.zeros(len(self.ids) + 1, bool)
        is_used[self.codes] = True
        is_kept = is_kept & is_used[:-1]
        codes = np.where(is_kept, np.cumsum(is_kept, dtype=np.int32) - 1, -1)
        return self if is_kept.all() else self.renamed(Keys(codes, self.ids[is_kept]))

    def renamed(self, new: "Keys") -> "Keys":
        """The same rows under other ids. `new` has a row for each of the present ids."""
        if np.array_equal(new.codes, np.arange(len(self.ids))):
            return Keys(self.codes, new.ids)
        return Keys(np.append(new.codes, -1).astype(np.int32)[self.codes], new.ids)

    def take(self, rows: slice | np.ndarray) -> "Keys":
        """Some of the rows, with only the ids that they have."""
        return Keys(self.codes[rows], self.ids).only(np.ones(len(self.ids), bool))

    def sorted(self) -> "Keys":
        """The same rows, with the ids in order and each only once."""
        order = _sorting_order(self.ids)
        ids, codes = self.ids[order], np.empty_like(order)
        is_first = np.ones(len(ids), bool)
        is_first[1:] = ids[1:] != ids[:-1]
        codes[order] = is_first.cumsum() - 1
        return self.renamed(Keys(codes, ids[is_first]))


def _sorting_order(ids: np.ndarray) -> np.ndarray:
    if ids.dtype == object:  # Python sorts strings several times sooner than NumPy
        return np.array(sorted(range(ids.size), key=ids.tolist().__getitem__), np.int64)
    return ids.argsort()


def as_ids(values: Any, name: str) -> np.ndarray:
    """A flat array of int32, int64 or str objects. Whole floats count as integers."""
    if type(values) is np.ndarray and values.dtype == np.int64 and values.strides == (8,):
        return values
    if type(values) is list and set(map(type, values)) == {int}:
        with suppress(OverflowError):
            return np.array(values, np.int64)
    # NumPy would turn a list that mixes 7 and "a" into strings without a word.
    ids = np.asarray(values, dtype=None if hasattr(values, "__array__") else object)
    if ids.ndim != 1:
        raise ValueError(f"{name} must be a flat sequence of ids; got shape {ids.shape}")
    if ids.dtype.kind in "UT":
        ids = ids.astype(object)
    if ids.dtype.kind == "O":
        types = set(map(type, ids))
        if types == {str}:
            return ids
        if types and all(issubclass(kind, str) for kind in types):
            return np.array([str(text) for text in ids], object)
        ids = _objects_as_numbers(ids, types, name)
    return _as_integers(ids, name)


def _objects_as_numbers(ids: np.ndarray, types: set[type], name: str) -> np.ndarray:
    if bool not in types and all(issubclass(kind, Integral) for kind in types):
        try:
            return ids.astype(np.int64)
        except OverflowError:
            raise _too_large(name) from None
    if all(issubclass(kind, float | np.floating) for kind in types):
        return ids.astype(float)
    wanted = str if isinstance(ids[0], str) else Integral
    row = next(r for r, x in enumerate(ids) if isinstance(x, bool) or not isinstance(x, wanted))
    raise TypeError(
        f"{name} must be all integers or all strings, with none missing; "
        f"found {ids[row]!r} at position {row}"
    )


def _too_large(name: str) -> ValueError:
    return ValueError(f"{name} holds a number too large to be an exact id; pass the ids as strings")


def _as_integers(ids: np.ndarray, name: str) -> np.ndarray:
    if ids.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be integers or strings; got dtype {ids.dtype}")
    if ids.dtype.kind == "f":
        if (is_fraction := ids != np.floor(ids)).any():
            row = is_fraction.argmax()
            raise ValueError(
                f"{name} must be integers or strings, with none missing; "
                f"found {ids[row]} at position {row}"
            )
        # Beyond this, neighbouring ids have already been rounded into one.
        if np.abs(ids).max(initial=0) >= 2 ** (np.finfo(ids.dtype).nmant + 1):
            raise _too_large(name)
    elif ids.dtype == np.uint64 and ids.max(initial=0) >= 2**63:
        raise _too_large(name)
    return np.ascontiguousarray(ids, np.int32 if np.can_cast(ids.dtype, np.int32) else np.int64)


def encode(values: Any, name: str) -> Keys:
    """Each id's int32 code, and the distinct ids that the codes index."""
    is_flat = isinstance(values, np.ndarray) and values.ndim == 1
    if is_flat and values.dtype == object and values.size:
        # Numbering strings also checks them, sooner than `as_ids` can.
        with suppress(TypeError):
            return Keys(*factorize_texts(values))
    ids = as_ids(values, name)
    return Keys(*(factorize_texts(ids) if ids.dtype == object else factorize(ids)))


def combined(columns: Sequence[np.ndarray]) -> Keys:
    """A code for each combination of codes, in order of first appearance.

    Of two columns, the combinations' ids sort by the first and then by the second.
    """
    keys = encode(columns[0], "codes")
    codes = columns[0]
    for column in columns[1:]:
        keys = encode((codes.astype(np.int64) << 32) + column, "codes")
        codes = keys.codes
    return keys


def joined(parts: Sequence[Keys], spell: Callable[..., str]) -> Keys:
    """One text for each combination of ids. `spell` gets "" for a missing id, and may give it."""
    keys = combined([part.codes for part in parts])
    examples = np.empty(len(keys.ids), int)
    examples[keys.codes] = np.arange(len(keys.codes))
    texts = (np.array([*map(str, ids), ""], object)[codes[examples]] for codes, ids in parts)
    names = encode(np.array(list(map(spell, *texts)), object), "ids")
    return keys.renamed(names.only(names.ids != ""))


def _hash_keys(ids: np.ndarray) -> np.ndarray:
    """Integers as they are, and strings by their 64-bit hashes."""
    if ids.dtype == object:
        return read_only(np.fromiter(map(hash, ids), np.int64, ids.size))
    return read_only(ids.astype(np.int64, copy=False))


class IdIndex:
    """Sorted distinct ids. `role` is "user" or "item"."""

    def __init__(self, ids: np.ndarray, role: str) -> None:
        self.ids = read_only(ids)
        self.role = role

    @classmethod
    def sorting(cls, distinct: Any, role: str) -> tuple["IdIndex", np.ndarray]:
        """The index of distinct ids in any order, and the permutation that sorts them."""
        ids = as_ids(distinct, f"{role} ids")
        if ids.size > MAX_IDS:
            raise ValueError(f"got {ids.size:,} {role}s; the limit is {MAX_IDS:,}")
        if ids.dtype != object:
            ids = ids.astype(np.int64, copy=False)
        order = _sorting_order(ids)
        ids = ids[order]
        if (repeated := ids[1:][ids[1:] == ids[:-1]]).size:
            raise ValueError(f"{role} ids must be distinct; found {repeated.item(0)!r} twice")
        return cls(ids, role), order

    def __len__(self) -> int:
        return self.ids.size

    def __reduce__(self) -> tuple:
        return IdIndex, (self.ids, self.role)

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        # A dictionary would take four times the memory, in every process that serves a model.
        keys = _hash_keys(self.ids)
        return build_table(keys.copy(), len(self)), keys

    def find(self, values: Any) -> np.ndarray:
        """The int32 position of each id, or -1 where it is unknown."""
        ids, are_strings = as_ids(values, f"{self.role}s"), self.ids.dtype == object
        if ids.size and (ids.dtype == object) != are_strings:
            kind = "strings" if are_strings else "integers"
            raise TypeError(
                f"got the {self.role} id {ids.item(0)!r}, but the known {self.role} ids "
                f"are {kind}, such as {self.ids.item(0)!r}; convert the ids to {kind}"
            )
        codes = np.empty(ids.size, np.int32)
        look_up(*self._table, _hash_keys(ids), codes)
        if are_strings and ids.size:
            codes[self.ids[codes] != ids] = -1
        return codes

    def union(self, other: "IdIndex") -> "IdIndex":
        new = other.ids[self.find(other.ids) < 0]
        if not new.size:
            return self
        return IdIndex(np.insert(self.ids, self.ids.searchsorted(new), new), self.role)
