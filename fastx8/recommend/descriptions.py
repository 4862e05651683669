"""Item features as numbers whose products say how alike two items are."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastx8._base.estimator import State
from fastx8._kernels.ratings.grouping import SparseRows, count_keys, offsets_from
from fastx8.inputs import IdIndex, ItemFeatures
from fastx8.recommend.blas import one_blas_thread
from fastx8.recommend.ranking.saved import read_rows
from fastx8.recommend.saved import checked_array, require
from fastx8.recommend.signals.base import Signal
from fastx8.recommend.signals.features import signals_of
from fastx8.recommend.signals.pair_sums import to_scipy

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Up to this many numbers are separate facts, such as a year and a price. More are an embedding.
_FEW_NUMBERS = 8
_MOST_COMPONENTS = 48


class Encoding(NamedTuple):
    """How features become numbers. It is learned once, so that later items fit in."""

    # Sorted. A tag of one item says nothing about any other, so it is left out.
    tag_names: np.ndarray
    # The inverse document frequency of each.
    tag_weights: np.ndarray
    number_names: np.ndarray
    centres: np.ndarray
    # (n_numbers, n_components): standardises few numbers, or finds an embedding's main components.
    projection: np.ndarray

    @classmethod
    @one_blas_thread()
    def learn(cls, features: ItemFeatures) -> "Encoding":
        counts = count_keys(features.tags.partners, len(features.tag_names))
        weights = np.log((len(features) + 1) / counts[counts > 1]).astype(np.float32)
        numbers, is_given = np.nan_to_num(features.numbers), ~np.isnan(features.numbers)
        n_given = is_given.sum(axis=0).clip(1)
        centres = numbers.sum(axis=0, dtype=float) / n_given
        centred = np.where(is_given, numbers - centres, 0)
        spreads = np.sqrt((centred**2).sum(axis=0) / n_given)
        scales = 1 / np.where(spreads > 0, spreads, np.inf)
        if centres.size <= _FEW_NUMBERS:
            projection = np.diag(scales)
        else:
            gram = (centred.T @ centred) * scales * scales[:, None]
            projection = scales[:, None] * np.linalg.eigh(gram)[1][:, ::-1][:, :_MOST_COMPONENTS]
        names = np.array(features.number_names, object)
        return cls(features.tag_names[counts > 1], weights, names, centres, projection.copy())

    def tags(self, features: ItemFeatures) -> SparseRows:
        """Rows of length 1. Tags that the encoding lacks are left out."""
        known = dict(zip(self.tag_names.tolist(), range(self.tag_names.size), strict=True))
        codes = np.array([known.get(name, -1) for name in features.tag_names.tolist()], np.int32)
        rows = features.tags._replace(partners=codes[features.tags.partners])
        rows = rows.where(rows.partners >= 0)
        weights, owners = self.tag_weights[rows.partners], rows.owners()
        lengths = np.sqrt(np.bincount(owners, weights**2))
        return rows.with_values((weights / lengths[owners]).astype(np.float32))

    @one_blas_thread()
    def numbers(self, features: ItemFeatures) -> np.ndarray:
        """Rows of length 1 at most. A gap counts as the mean."""
        columns = {name: column for column, name in enumerate(self.number_names.tolist())}
        centred = np.zeros((len(features), len(columns)))
        for name, values in zip(features.number_names, features.numbers.T, strict=True):
            if name not in columns:
                raise ValueError(f"the item features of the fit had no number {name!r}")
            centred[:, columns[name]] = np.nan_to_num(values - self.centres[columns[name]])
        components = centred @ self.projection
        if len(columns) > _FEW_NUMBERS:
            lengths = np.linalg.norm(components, axis=1, keepdims=True)
            return (components / lengths.clip(1e-30)).astype(np.float32)
        # As a point on a half circle, a number is most like those near it, and no outlier.
        angles = np.pi / 2 * np.tanh(components / 1.5)
        points = np.hstack([np.sin(angles), np.cos(angles) - 2 / np.pi])
        return (points / np.sqrt(max(len(columns), 1))).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Descriptions:
    """The encoded features of a model's items, a row each."""

    encoding: Encoding
    tags: SparseRows
    numbers: np.ndarray

    @classmethod
    def of(cls, features: ItemFeatures, index: IdIndex) -> "Descriptions":
        """An item that `features` lacks gets an empty description."""
        encoding, sources = Encoding.learn(features), features.index.find(index.ids)
        if sources.max() < 0:
            raise ValueError(
                f"item_features describes no known item: it has {features.index.ids.item(0)!r}, "
                f"and the data has {index.ids.item(0)!r}"
            )
        return cls(encoding, encoding.tags(features), encoding.numbers(features)).renumbered(
            sources
        )

    def renumbered(self, sources: np.ndarray) -> "Descriptions":
        """The rows `sources`, where -1 gives an empty one."""
        is_known, tags = sources >= 0, self.tags.take(sources[sources >= 0])
        offsets = offsets_from(np.where(is_known, self.tags.counts()[sources], 0))
        numbers = np.where(is_known[:, None], self.numbers[sources], np.float32(0))
        return Descriptions(self.encoding, SparseRows.of(offsets, *tags[1:]), numbers)

    def updated(
        self, sources: np.ndarray, new: ItemFeatures | None, index: IdIndex
    ) -> "Descriptions":
        """Renumbered for `index`, with the `new` features in place of their items' old ones."""
        if new is None:
            return self.renumbered(sources)
        old, tags, rows = self.tags, self.encoding.tags(new), new.index.find(index.ids)
        offsets = np.append(old.offsets, old.offsets[-1] + tags.offsets[1:])
        both = SparseRows(offsets, *map(np.concatenate, zip(old[1:], tags[1:], strict=True)))
        numbers = np.vstack([self.numbers, self.encoding.numbers(new)])
        sources = np.where(rows >= 0, len(self.numbers) + rows, sources)
        return Descriptions(self.encoding, both, numbers).renumbered(sources)

    def is_described(self) -> np.ndarray:
        return (self.tags.counts() > 0) | self.numbers.any(axis=1)

    def signals(self) -> dict[str, Signal]:
        return signals_of(self.tags, self.encoding.tag_weights, self.numbers)

    def matrix(self) -> "csr_array":
        """Tags and numbers side by side, for the rating model."""
        from scipy.sparse import csr_array, hstack

        tags = to_scipy(self.tags, self.encoding.tag_names.size)
        return hstack([tags, csr_array(self.numbers)], "csr", np.float32)

    def to_state(self) -> State:
        arrays = self.encoding._asdict() | self.tags._asdict() | {"numbers": self.numbers}
        return {f"features_{name}": array for name, array in arrays.items()}

    @classmethod
    def from_state(cls, state: State, n_items: int) -> "Descriptions":
        tags, names = (
            checked_array(state, f"features_{x}_names", (None,), object) for x in ("tag", "number")
        )
        weights = checked_array(state, "features_tag_weights", tags.shape)
        require(weights.min(initial=1) > 0, "features_tag_weights must be positive")
        centres = checked_array(state, "features_centres", names.shape, np.float64)
        projection = checked_array(state, "features_projection", (names.size, None), np.float64)
        width = projection.shape[1] * (2 if names.size <= _FEW_NUMBERS else 1)
        return cls(
            Encoding(tags, weights, names, centres, projection),
            read_rows(state, "features", n_items, tags.size),
            checked_array(state, "features_numbers", (n_items, width)),
        )
