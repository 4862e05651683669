"""Weighing signals by how well they foresee what a sample of users went on to pick."""

from collections.abc import Mapping

import numpy as np

from fastx8.recommend.ranking.blend import Blend, People
from fastx8.recommend.ranking.candidates import Candidates
from fastx8.recommend.ranking.search import LEAST_SHARE, search_weights
from fastx8.recommend.rating_model import RatingModel
from fastx8.recommend.signals import rating
from fastx8.recommend.signals.base import Signals, signal_and_view
from fastx8.recommend.signals.history import History, merged, profiles_of

# A held-out rating is a pick if its grade reaches this, which is about the mean rating's.
_LIKED = 1.0


class Trial:
    """Users' `past` and `future`, and signals that have not seen that future."""

    def __init__(
        self,
        signals: Signals,
        n_items: int,
        rating_model: RatingModel | None,
        past: History,
        future: History,
    ) -> None:
        self._signals, self._n_items = signals, n_items
        scale, factors = rating.scale_of(rating_model), {}
        if rating_model is not None:
            factors["rating"], self._rating_leaks = rating.in_trial(rating_model, past, future)
        self._people = People.of(merged(past, scale), scale, factors)
        picks = profiles_of(future, scale).rows
        self._wanted = picks.where(picks.values >= _LIKED)
        # Filled by `learn`: what each weight's signal is divided by.
        self.units: dict[str, float] = {}

    def _blend(self, weights: Mapping[str, float]) -> Blend:
        return Blend(self._signals, weights, self.units, self._n_items)

    def _search(
        self, priors: dict[str, float], pull: float, proposers: list[Blend], base: Blend | None
    ) -> np.ndarray:
        """The priors' weights. With a `base`, lists allow repeats, and its weight comes last."""
        found = Candidates.proposed_by(proposers, self._people, self._wanted, base is not None)
        rows, start = [], [*priors.values()]
        for name in priors:
            scores = found.scores(self._blend({name: 1}), self._people)
            if name == "rating":
                scores -= found.look_up(self._rating_leaks)
            self.units[name] = found.unit(scores)
            rows.append(scores / np.float32(self.units[name]))
        if base is not None:
            rows, start = [*rows, found.scores(base, self._people)], [*start, 1]
        return search_weights(found, np.stack(rows), np.array(start), pull)

    def learn(self, priors: dict[str, float], pull: float) -> dict[str, float]:
        """Weigh the signals for new items first, and then repeats against their sum."""
        by_signal: dict[str, dict[str, float]] = {}
        for name in priors:
            by_signal.setdefault(signal_and_view(name)[0], {})[name] = 1
        repeats = {name: priors[name] for name in by_signal.pop("repeats", ())}
        others = {name: prior for name, prior in priors.items() if name not in repeats}
        found = self._search(others, pull, [self._blend(v) for v in by_signal.values()], None)
        weights = dict(zip(others, found.tolist(), strict=True))
        if repeats:
            base = self._blend(weights)
            found = self._search(
                repeats, pull, [base, *(self._blend({r: 1}) for r in repeats)], base
            )
            weights |= zip(
                repeats, (found[:-1] / max(found[-1], LEAST_SHARE)).tolist(), strict=True
            )
        return weights
