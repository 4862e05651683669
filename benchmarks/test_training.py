"""Training"""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastx8 as fx
from benchmarks.conftest import best_time
from benchmarks.hardware import fma_peak
from benchmarks.rating_peers import (
    as_positions,
    cmfrec_fit,
    myfm_fit,
    rmse,
    surprise_fit,
    ten_million,
)
from tests.rating_sets import NAMES, columns, shuffled_split

RMSE_TARGETS = dict(zip(NAMES, [0.879, 0.803, 1.507, 3.968], strict=True))


def predictor(model):
    return lambda users, items: model.predict(np.column_stack([users, items]))


def shape_of(*parts):
    return tuple(max(part[side].max() for part in parts) + 1 for side in (0, 1))


def timed(fit, train, test):
    """A peer's RMSE and seconds, in that order so that `min` finds the more accurate."""
    seconds, predict = best_time(fit, 0)
    return rmse(predict, train, test), seconds


@pytest.mark.parametrize("name", NAMES)
def test_default_solver(case, small, name):
    train, test = shuffled_split(
        as_positions([c[: 3000 if small else None] for c in columns(name)])
    )
    shape, ratings = shape_of(train, test), fx.Ratings.from_arrays(*train)
    model = fx.Recommender(rank_by="rating")
    case.time(f"Default solver, {name}", lambda: model.fit(ratings))
    ours = rmse(predictor(model), train, test)
    case.figure("test RMSE", ours, at_most=RMSE_TARGETS[name])
    predicted, spread = model.predict(np.column_stack(test[:2]), return_std=True)
    covered = np.mean(np.abs(predicted - test[2]) < 1.645 * spread)
    case.figure("share inside the 90% interval", covered, at_least=0.87, at_most=0.93)

    rank, n_iter = (16, 100) if name == "Jester" else (10, 200)
    per_deviation = train[2].std() * np.array([0.05, 0.1, 0.15])
    peers = {
        "myFM": [myfm_fit(train, shape, link, rank, 10 if small else n_iter) for link in (0, 1)],
        "cmfrec": [
            cmfrec_fit(train, shape, k=40, lambda_=15.0 * train[2].std()),
            *(cmfrec_fit(train, shape, k=40, lambda_=reg, scale_lam=True) for reg in per_deviation),
        ],
        "Surprise SVD": [surprise_fit(train)],
    }
    for peer, fits in peers.items():
        theirs, seconds = min(timed(fit, train, test) for fit in fits)
        case.ratio(peer, seconds, floor=8 if peer == "myFM" else None)
        case.figure(f"test RMSE of {peer}", theirs, at_least=round(ours, 4))


@pytest.fixture(scope="module")
def cmfrec_run(small):
    train, test = ten_million(small)
    settings = {"k": 64, "lambda_": 0.05, "scale_lam": True, "niter": 15, "finalize_chol": False}
    return timed(cmfrec_fit(train, shape_of(train, test), **settings), train, test)


@pytest.mark.parametrize(("solver", "floor", "slack"), [("sgd", 14, 0), ("als", 3, 0.002)])
def test_ten_million(case, small, cmfrec_run, solver, floor, slack):
    train, test = ten_million(small)
    model = fx.Recommender(solver, rank_by="rating", n_factors=64)
    work = f"`{solver}`, 10M generated ratings, 64 factors, from unsorted arrays"
    case.time(work, lambda: model.fit(fx.Ratings.from_arrays(*train)))
    theirs, seconds = cmfrec_run
    case.ratio("cmfrec ALS-CG", seconds, floor)
    case.figure("test RMSE", rmse(predictor(model), train, test), at_most=round(theirs + slack, 4))
    case.figure("test RMSE of cmfrec", theirs)
    if solver == "als":
        # The lower triangles alone, over the whole fit with its preparation.
        useful = 2 * len(model.cost_history_) * len(train[0]) * 66 * 67 / 2
        case.figure("share of the FMA peak", useful / case.seconds / (2 * fma_peak()))


def test_default_solver_on_ten_million(case, small):
    train, test = ten_million(small)
    ratings, model = fx.Ratings.from_arrays(*train), fx.Recommender(rank_by="rating")
    fx.Recommender(rank_by="rating", n_iter=1).fit(ratings)
    case.once("Default solver, 10M generated ratings", lambda: model.fit(ratings))
    # 50 sweeps without over-relaxation reach 0.7924.
    case.figure("test RMSE", rmse(predictor(model), train, test), at_most=0.7929)


@pytest.mark.parametrize("solver", ["bayes", "als", "sgd"])
def test_odd_factor_counts(case, small, solver):
    ratings = fx.Ratings.from_arrays(*(column[:1_000_000] for column in ten_million(small)[0]))

    def fit(n_factors):
        return fx.Recommender(solver, "rating", n_factors, n_iter=3).fit(ratings)

    ours = case.time(f"`{solver}`, 3 sweeps, 1M generated ratings, 37 factors", lambda: fit(37))
    fit(48)
    wider = case.peer("the same with 48", lambda: fit(48), floor=1)
    np.testing.assert_allclose(ours.cost_history_[-1], wider.cost_history_[-1], rtol=0.1)


def test_from_arrays(case, small):
    users, items, values = map(np.concatenate, zip(*ten_million(small), strict=True))
    users, items = users.astype(np.int64), items.astype(np.int64)
    work = "`Ratings.from_arrays`, 10M unsorted, integer ids"
    ours = case.time(work, lambda: fx.Ratings.from_arrays(users, items, values))

    def peer():
        codes = pd.factorize(users)[0], pd.factorize(items)[0]
        return scipy.sparse.coo_array((values, codes)).tocsr()

    theirs = case.peer("`pandas.factorize` and COO to CSR", peer, floor=1)
    rows, columns = (np.argsort(pd.unique(ids)) for ids in (users, items))
    assert (ours.to_sparse() != theirs[rows][:, columns]).nnz == 0
