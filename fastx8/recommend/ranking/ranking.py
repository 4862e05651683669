"""A fitted ranking: signals and their weights."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from fastx8._base.checks import check_number
from fastx8.recommend.ranking.blend import Blend
from fastx8.recommend.scale import Scale
from fastx8.recommend.signals import FAMILIES
from fastx8.recommend.signals.base import ItemFactors, Signal, Signals
from fastx8.recommend.signals.history import History, LocalBlocks, profiles_of
from fastx8.recommend.signals.totals import totals_of

# Far past any use, and far from overflowing a float32 score.
MAX_WEIGHT = 1e9


@dataclass(frozen=True, eq=False)
class Ranking:
    """It never changes, and holds nothing about any one user."""

    signals: Signals
    weights: Mapping[str, float]
    # What each weight's signal is divided by, so that the weights can be compared.
    units: Mapping[str, float]
    # Whether each item had been picked when the signals were learned.
    in_fit: np.ndarray

    @classmethod
    def of(cls, signals: Signals, weights: Mapping[str, float], n_items: int) -> "Ranking":
        """A ranking with given weights, in the signals' own units."""
        return cls(signals, weights, dict.fromkeys(weights, 1.0), np.ones(n_items, bool))

    def __reduce__(self) -> tuple:
        return Ranking, tuple(getattr(self, field.name) for field in fields(self))

    def blend_of(self, weights: Mapping[str, float]) -> Blend:
        return Blend(self.signals, weights, self.units, self.in_fit.size)

    @cached_property
    def blend(self) -> Blend:
        return self.blend_of(self.weights)

    def with_weights(self, changes: Mapping[str, float]) -> "Ranking":
        weights = dict(self.weights)
        for name, weight in changes.items():
            if name not in weights:
                raise ValueError(f"this model has no weight {name!r}; it has {', '.join(weights)}")
            weights[name] = check_number(name, weight, -MAX_WEIGHT, MAX_WEIGHT)
        return replace(self, weights=weights)

    def updated(
        self,
        sources: np.ndarray,
        factors: Signals,
        history: History,
        scale: Scale | None,
        picked: np.ndarray,
    ) -> "Ranking":
        """The ranking after the data has changed.

        `sources` is each item's old code, or -1. `factors` replace the signals that come from
        factorisations. `history` is everyone's, and `picked` are the items with new entries.
        """
        signals: dict[str, Signal] = {
            name: signal
            for name, signal in self.signals.items()
            if not isinstance(signal, ItemFactors)
        }
        if not np.array_equal(sources, np.arange(self.in_fit.size)):
            signals = {name: signal.renumbered(sources) for name, signal in signals.items()}
        in_fit = self.in_fit[sources] & (sources >= 0)
        if signals:
            profiles = profiles_of(history, scale)
            totals = totals_of(LocalBlocks([profiles]), sources.size)
            for family in FAMILIES:
                fresh = family.refresh(signals, profiles, totals, picked[~in_fit[picked]])
                signals |= {name: fresh[name] for name in fresh if name in signals}
        return replace(self, signals={**signals, **factors}, in_fit=in_fit)
