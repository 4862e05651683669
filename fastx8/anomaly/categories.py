"""Columns of categories. Each is scored by itself, by how rare its value is."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastx8._base.caching import cached_property
from fastx8.anomaly.rows import MetricRows
from fastx8.inputs import Keys

# Values that together make up less than this share count three times, so that a rare one is
# enough to flag its row.
_RARE_SHARE = 0.01
# A column with this many values that came only once will bring new ones too.
_MANY_SINGLES = 5
# A stream keeps this many of a column's values at most.
_MAX_VALUES = 10_000


@dataclass(frozen=True)
class Categories:
    """How many training rows had each value of each column. `a + b` counts both sets of rows."""

    counts: dict[str, dict[str, float]]

    @classmethod
    def of(cls, rows: MetricRows) -> Self:
        counts = {}
        for name, keys in rows.categories.items():
            found = np.bincount(keys.codes + 1, minlength=len(keys.ids) + 1)[1:].tolist()
            counts[name] = {str(id_): float(n) for id_, n in zip(keys.ids, found, strict=True) if n}
        return cls(counts)

    def __add__(self, other: "Categories") -> "Categories":
        counts = dict(self.counts)
        for name, more in other.counts.items():
            own = counts.get(name, {})
            both = own | {value: own.get(value, 0) + n for value, n in more.items()}
            counts[name] = dict(sorted(both.items(), key=lambda pair: -pair[1])[:_MAX_VALUES])
        return Categories(counts)

    def faded(self, factor: float) -> "Categories":
        return Categories(
            {
                name: {value: max(n * factor, 1e-6) for value, n in counts.items()}
                for name, counts in self.counts.items()
            }
        )

    def distances(self, name: str, keys: Keys | None, unseen: float) -> np.ndarray:
        """What each row's value takes off its log density. A gap takes what values do on average.

        `unseen` is taken for a new value, in a column that seldom brings one.
        """
        of_value, of_gap, of_new = self._tables[name]
        if keys is None:
            return np.array([of_gap])
        found = [of_value.get(str(id_), unseen if of_new is None else of_new) for id_ in keys.ids]
        return np.array([*found, of_gap])[keys.codes]

    def shares(self, name: str, values: np.ndarray) -> np.ndarray:
        """The share of the training rows that had each of `values`."""
        counts = self.counts[name]
        return np.array([counts.get(str(value), 0) for value in values]) / sum(
            counts.values(), 1e-9
        )

    @cached_property
    def _tables(self) -> dict[str, tuple[dict[str, float], float, float | None]]:
        tables = {}
        for name, by_value in self.counts.items():
            counts = np.array([*by_value.values()] or [1.0])
            ordered = np.sort(counts)
            as_rare = ordered.cumsum()[ordered.searchsorted(counts, "right") - 1] / counts.sum()
            distances = np.log(counts.max() / counts) + 2 * np.log(_RARE_SHARE / as_rare).clip(0)
            is_open = not by_value or np.count_nonzero(counts <= 1) >= _MANY_SINGLES
            tables[name] = (
                dict(zip(by_value, distances.tolist(), strict=False)),
                float(np.average(distances, weights=counts)),
                float(distances.max()) if is_open else None,
            )
        return tables
