"""Other libraries' rating models. Each takes training columns and returns `fit`, ready to time.

`fit()` returns a function from (users, items) to predictions. Ids are positions, from 0.
"""

from functools import cache

import numpy as np
import pandas as pd
import scipy.sparse
from threadpoolctl import threadpool_limits

from fastx8._kernels.runtime import thread_count
from fastx8.datasets import make_ratings
from tests.rating_sets import shuffled_split


def as_positions(data):
    users, items, values = data
    return (
        np.unique(users, return_inverse=True)[1],
        np.unique(items, return_inverse=True)[1],
        values,
    )


@cache
def ten_million(small):
    """Training and test columns of generated ratings in the shape of MovieLens 10M, split 90/10."""
    shape = (700, 300, 30_000) if small else (70_000, 10_700, 10_000_000)
    return shuffled_split(make_ratings(*shape), 0.9)


def rmse(predict, train, test):
    predicted = np.clip(predict(*test[:2]), train[2].min(), train[2].max())
    return float(np.sqrt(np.mean((predicted - test[2]) ** 2)))


def myfm_fit(train, shape, link, rank, n_iter):
    import myfm

    rated = scipy.sparse.csr_matrix((np.ones(len(train[0])), train[:2]), shape)
    features, groups = [], []
    for partners in (rated, rated.T.tocsr()):
        parts = [scipy.sparse.identity(partners.shape[0])]
        if link:
            parts.append(scipy.sparse.diags(np.diff(partners.indptr).clip(1) ** -0.5) @ partners)
        features.append(scipy.sparse.hstack(parts, format="csr"))
        groups += [part.shape[1] for part in parts]

    def design(users, items):
        if not link:
            return {
                "X": scipy.sparse.hstack([features[0][users], features[1][items]], format="csr")
            }
        blocks = [myfm.RelationBlock(c, f) for c, f in zip((users, items), features, strict=True)]
        return {"X": None, "X_rel": blocks}

    inputs = design(*train[:2])

    def fit():
        model = myfm.MyFMRegressor(rank=rank, random_seed=0)
        model.fit(**inputs, y=train[2], n_iter=n_iter, group_shapes=groups)
        return lambda users, items: model.predict(**design(users, items))

    return fit


def cmfrec_fit(train, shape, **settings):
    import cmfrec

    matrix = scipy.sparse.coo_matrix((train[2], train[:2]), shape)

    def fit():
        model = cmfrec.CMF(precompute_for_predictions=False, nthreads=thread_count(), **settings)
        with threadpool_limits(1, "blas"):
            return model.fit(matrix).predict

    return fit


def surprise_fit(train):
    import surprise

    reader = surprise.Reader(rating_scale=(train[2].min(), train[2].max()))
    data = surprise.Dataset.load_from_df(pd.DataFrame(dict(enumerate(train))), reader)
    trainset = data.build_full_trainset()

    def fit():
        model = surprise.SVD(random_state=0).fit(trainset)
        return lambda users, items: [
            model.predict(*pair).est for pair in zip(users, items, strict=True)
        ]

    return fit


def implicit_als(ratings, factors, **settings):
    """The unfitted model, and its matrix of who rated what. Call both under one BLAS thread."""
    from implicit.cpu.als import AlternatingLeastSquares

    entries = np.ones(len(ratings), np.float32), (ratings.user_codes, ratings.item_codes)
    rated = scipy.sparse.csr_matrix(entries, (ratings.n_users, ratings.n_items))
    return AlternatingLeastSquares(factors, regularization=10, random_state=0, **settings), rated
