"""The command line, in a new process."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from benchmarks.sample_files import RATING_SHAPES, metrics_file, ratings_file

SKLEARN_FIT = """
import pickle, numpy, pandas
from sklearn.mixture import GaussianMixture
X = pandas.read_csv("metrics.csv").to_numpy()
model = GaussianMixture(covariance_type="diag", init_params="random", max_iter=1).fit(X)
pickle.dump((model, numpy.quantile(model.score_samples(X), 0.01)), open("peer.pickle", "wb"))
"""
SKLEARN_SCORE = """
import pickle, pandas
model, threshold = pickle.load(open("peer.pickle", "rb"))
scores = model.score_samples(pandas.read_csv("metrics.csv").to_numpy())
pandas.DataFrame({"anomaly": scores < threshold, "score": scores}).to_csv("peer.csv")
"""
IMPLICIT_FIT = """
import pandas, scipy.sparse, threadpoolctl
from implicit.cpu.als import AlternatingLeastSquares
threadpoolctl.threadpool_limits(1, "blas")
frame = pandas.read_csv("ratings.csv")
rated = scipy.sparse.csr_matrix((frame.rating * 0 + 1, (frame.userId, frame.movieId)), dtype="f4")
model = AlternatingLeastSquares(factors=32, regularization=10)
model.fit(rated, show_progress=False)
model.save("peer.npz")
scipy.sparse.save_npz("rated.npz", rated, compressed=False)
"""
IMPLICIT_RECOMMEND = """
import numpy, pandas, scipy.sparse, threadpoolctl
from implicit.cpu.als import AlternatingLeastSquares
threadpoolctl.threadpool_limits(1, "blas")
rated = scipy.sparse.load_npz("rated.npz")
users = numpy.arange(rated.shape[0])
items, scores = AlternatingLeastSquares.load("peer.npz").recommend(users, rated, N=10)
columns = {"user": users.repeat(10), "item": items.ravel(), "score": scores.ravel()}
pandas.DataFrame(columns).to_csv("peer.csv", index=False)
"""
CMFREC_FIT = """
import pickle, cmfrec, pandas
frame = pandas.read_csv("ratings.csv").set_axis(["UserId", "ItemId", "Rating"], axis=1)
model = cmfrec.CMF(k=64, lambda_=0.05, scale_lam=True, niter=15, finalize_chol=False,
                   precompute_for_predictions=False, use_float=True, verbose=False)
pickle.dump(model.fit(frame), open("peer.pickle", "wb"))
"""
ROWS = [1000, 200_000, 2_000_000]
# The same kind of model as the script fits.
FIT = "anomaly fit metrics.csv -o model --covariance diag --marginals gaussian"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def python(*arguments, **env):
    command = [sys.executable, *arguments]
    return lambda: subprocess.run(command, check=True, capture_output=True, env=os.environ | env)


def fastx8(command, **env):
    return python("-m", "fastx8", *command.split(), **env)


@pytest.mark.parametrize("n_rows", ROWS)
def test_anomaly_fit(case, small, tmp_path, n_rows):
    metrics_file(tmp_path / "metrics.csv", 1000 if small else n_rows, 11)
    case.time(f"`anomaly fit`, a plain Gaussian, {n_rows:,} × 11 in csv", fastx8(FIT))
    case.peer("a script with pandas and scikit-learn", python("-c", SKLEARN_FIT))


@pytest.mark.parametrize("n_rows", ROWS)
def test_anomaly_score(case, small, tmp_path, n_rows):
    metrics_file(tmp_path / "metrics.csv", 1000 if small else n_rows, 11)
    fastx8(FIT)()
    python("-c", SKLEARN_FIT)()
    work = f"`anomaly score`, {n_rows:,} × 11 from csv to csv"
    case.time(work, fastx8("anomaly score model metrics.csv -o ours.csv"))
    case.peer("a script with pandas and scikit-learn, no reasons", python("-c", SKLEARN_SCORE))
    ours, theirs = (pl.read_csv(name)["score"] for name in ("ours.csv", "peer.csv"))
    assert np.corrcoef(ours, theirs)[0, 1] > 0.999


@pytest.mark.parametrize("n_ratings", RATING_SHAPES)
def test_ratings_fit(case, small, tmp_path, n_ratings):
    ratings_file(tmp_path / "ratings.csv", 1000 if small else n_ratings)
    options = "--solver sgd --factors 64 --rank-by rating"
    work = f"`ratings fit {options}`, {n_ratings:,} in csv"
    case.time(work, fastx8(f"ratings fit ratings.csv -o model {options}"))
    case.peer("a script with pandas and cmfrec", python("-c", CMFREC_FIT))


@pytest.mark.parametrize("n_ratings", RATING_SHAPES)
def test_ratings_recommend(case, small, tmp_path, n_ratings):
    ratings_file(tmp_path / "ratings.csv", 1000 if small else n_ratings)
    fastx8("ratings fit ratings.csv -o model --solver sgd")()
    python("-c", IMPLICIT_FIT)()
    work = f"`ratings recommend`, top 10 for all, {n_ratings:,} ratings, to csv"
    case.time(work, fastx8("ratings recommend model -o ours.csv"))
    case.peer("a script with implicit and pandas", python("-c", IMPLICIT_RECOMMEND))
    ours, theirs = (set(pl.read_csv(name)["user"]) for name in ("ours.csv", "peer.csv"))
    assert len(ours & theirs) > 0.95 * len(theirs)
