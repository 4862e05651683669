"""Fitting a ranking: learn signals without a held-out tenth, weigh them on it, learn them anew."""

import math
from collections.abc import Iterator

import numpy as np

from fastx8._base.progress import steps_with_progress
from fastx8._kernels.signals.views import OFTEN, RECENT
from fastx8.recommend.ranking.holdout import Holdout, kept_part, plan_holdout, sampled_users
from fastx8.recommend.ranking.ranking import Ranking
from fastx8.recommend.ranking.search import LEAST_SHARE
from fastx8.recommend.ranking.trial import Trial
from fastx8.recommend.rating_model import RatingModel
from fastx8.recommend.scale import Scale
from fastx8.recommend.settings import FitSettings
from fastx8.recommend.signals import FAMILIES, features, rating
from fastx8.recommend.signals.base import Signal, Signals, signal_and_view
from fastx8.recommend.signals.history import History, Profiles, UserBlocks, merged, profiles_of
from fastx8.recommend.signals.totals import Totals, totals_of

_PRIORS = {name: w for family in FAMILIES for name, w in family.PRIORS.items()}
_PRIORS |= rating.PRIORS | features.PRIORS
# The pull towards the priors: the first number, plus the second over the root of the users asked.
# The latest picks are a fair trial of the next ones. A random tenth only stands in for them, so it
# is trusted less. Tuned on the splits of the benchmarks together.
_PULL_BY_TIME, _PULL_AT_RANDOM = (0.02, 2.0), (0.25, 5.0)
# With fewer users to ask, the priors stand.
_LEAST_USERS = 20


def _without_times(block: History) -> History:
    return block._replace(times=None)


def _profiles(block: History, scale: Scale | None, plan: Holdout | None) -> Profiles:
    return profiles_of(merged(block if plan is None else kept_part(block, plan), scale), scale)


def _some_users(block: History) -> list[tuple[History, History]]:
    """In place of a hold-out: a few whole histories, with nothing picked after them."""
    users = block.take(np.flatnonzero(np.diff(block.offsets))[:100])
    return [(users, users.where(np.zeros(users.items.size, bool)))]


def _priors(signals: Signals, totals: Totals) -> dict[str, float]:
    """Those of the weights that have a signal, and a view that this data allows."""

    def applies(name: str, view: int) -> bool:
        if view >= RECENT:
            return name in signals and totals.times.size > 0
        return name in signals and (view != OFTEN or totals.has_repeats)

    return {name: weight for name, weight in _PRIORS.items() if applies(*signal_and_view(name))}


def _learn_signals(
    profiles: UserBlocks, n_items: int, earlier: Signals, steps: Iterator[int]
) -> tuple[dict[str, Signal], Totals]:
    totals, signals = totals_of(profiles, n_items), dict[str, Signal]()
    for family in FAMILIES:
        next(steps, None)
        signals |= family.fit(profiles, totals, {**earlier, **signals})
    return signals, totals


def fit_ranking(
    blocks: UserBlocks,
    n_items: int,
    rating_model: RatingModel | None,
    described: Signals,
    settings: FitSettings,
    progress: bool | None = None,
) -> Ranking:
    """Learn a ranking from blocks of `History`: of ratings, or with no rating model of events.

    `described` are the signals of any item features.
    """
    scale = rating.scale_of(rating_model)
    steps = iter(steps_with_progress(2 * len(FAMILIES), "Learning the ranking", progress))
    if not settings.use_time:
        blocks = blocks.map(_without_times)
    plan = plan_holdout(blocks, settings.seed)
    sample = blocks.sum(sampled_users, plan)
    n_asked = sum(np.count_nonzero(np.diff(past.offsets)) for past, _ in sample)
    if n_asked < _LEAST_USERS:
        signals, totals = _learn_signals(blocks.map(_profiles, scale, None), n_items, {}, steps)
        earlier, sample = signals, blocks.sum(_some_users)
    else:
        signals, totals = _learn_signals(blocks.map(_profiles, scale, plan), n_items, {}, steps)
        earlier = signals
        if not plan.is_slight():
            signals, totals = _learn_signals(
                blocks.map(_profiles, scale, None), n_items, earlier, steps
            )

    past, future = (History.joined(parts) for parts in zip(*sample, strict=True))
    least, of_one = _PULL_AT_RANDOM if plan.cutoff is None else _PULL_BY_TIME
    pull = least + of_one / math.sqrt(max(n_asked, 1))
    signals = {**signals, **described, **rating.signals_of(rating_model)}
    trial = Trial({**signals, **earlier}, n_items, rating_model, past, future)
    weights = trial.learn(_priors(signals, totals), pull)
    if "features" in weights:
        # The trial has no items without events, for which features are all that there is.
        weights["features"] = max(weights["features"], LEAST_SHARE)
    for _ in steps:
        pass
    return Ranking(signals, weights, trial.units, totals.counts > 0)
