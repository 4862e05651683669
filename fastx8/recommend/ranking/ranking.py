"""A fitted ranking: signals and their weights."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from fastx8._base.caching import cached_property
from fastx8._base.checks import check_number
from fastx8.recommend.ranking.blend import Blend
from fastx8.recommend.scale import Scale
from fastx8.recommend.signals import FAMILIES
from fastx8.recommend.signals.base import ItemFactors, Signals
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

    def renumbered(self, sources: np.ndarray, given: Signals) -> "Ranking":
        """Under new item codes, given each one's old code or -1. `given` replaces some signals."""
        signals = {name: signal for name, signal in self.signals.items() if name not in given}
        if not np.array_equal(sources, np.arange(self.in_fit.size)):
            signals = {name: signal.renumbered(sources) for name, signal in signals.items()}
        in_fit = self.in_fit[sources] & (sources >= 0)
        return replace(self, signals={**signals, **given}, in_fit=in_fit)

    def refreshed(self, history: History, scale: Scale | None, picked: np.ndarray) -> "Ranking":
        """For everyone's changed `history`, in which the items `picked` have new entries."""
        if all(isinstance(signal, ItemFactors) for signal in self.signals.values()):
            return self
        profiles, signals = profiles_of(history, scale), dict(self.signals)
        totals = totals_of(LocalBlocks([profiles]), self.in_fit.size)
        for family in FAMILIES:
            fresh = family.refresh(signals, profiles, totals, picked[~self.in_fit[picked]])
            signals |= {name: fresh[name] for name in fresh if name in signals}
        return replace(self, signals=signals)
