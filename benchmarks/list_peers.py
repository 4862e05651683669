"""Other ways to make lists. Each fits to a `Split` and gives columns user, item and rank.

They get the values that fastx8 gets: ratings, or the counts of events. A user whom they do not know
gets the most popular items.
"""

import numpy as np
import scipy.linalg
import scipy.sparse
from threadpoolctl import threadpool_limits

import fastx8 as fx


def matrix_of(train):
    train = train.merged() if isinstance(train, fx.Events) else train
    return scipy.sparse.csr_matrix(train.to_sparse(), dtype=np.float32)


def _best(scores, n):
    top = np.argpartition(-scores, n)[:, :n]
    return np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1)), 1)


def _lists(split, top_of, popularity=None):
    """`top_of` takes user codes and gives a row of item codes for each."""
    train, users, n = split.train, split.users, split.n
    codes = train.user_index.find(users)
    popularity = train.item_counts if popularity is None else popularity
    items = np.tile(_best(popularity[None], n), (users.size, 1))
    items[codes >= 0] = top_of(codes[codes >= 0])
    ranks, found = np.tile(np.arange(1, n + 1), users.size), items.ravel() >= 0
    lists = {"user": users.repeat(n), "item": train.item_ids[items.ravel()], "rank": ranks}
    return {name: column[found] for name, column in lists.items()}


def _by_scores(split, matrix, scores_of, popularity=None):
    def top_of(codes):
        scores = scores_of(codes)
        if not split.repeats:
            rows = matrix[codes].tocoo()
            scores[rows.row, rows.col] = -np.inf
        return _best(scores, split.n)

    def in_batches(codes):
        return np.vstack([top_of(batch) for batch in np.array_split(codes, codes.size // 500 + 1)])

    return _lists(split, in_batches, popularity)


def _by_implicit(split, make_model):
    matrix, options = matrix_of(split.train), {"filter_already_liked_items": not split.repeats}
    with threadpool_limits(1, "blas"):
        model = make_model()
        model.fit(matrix, show_progress=False)
        return _lists(split, lambda own: model.recommend(own, matrix[own], split.n, **options)[0])


def als(split, factors, regularization, alpha):
    from implicit.cpu.als import AlternatingLeastSquares

    settings = factors, regularization, alpha
    return _by_implicit(split, lambda: AlternatingLeastSquares(*settings, random_state=0))


def bm25(split, neighbours):
    from implicit.nearest_neighbours import BM25Recommender

    matrix, model = matrix_of(split.train).astype(float), BM25Recommender(neighbours)
    model.fit(matrix, show_progress=False)
    options = {"filter_already_liked_items": not split.repeats}
    return _lists(split, lambda own: model.recommend(own, matrix[own], split.n, **options)[0])


def ease(split, penalty):
    """Steck's closed form, on who picked what."""
    matrix = matrix_of(split.train)
    matrix.data[:] = 1
    gram = (matrix.T @ matrix).toarray()
    gram[np.diag_indices_from(gram)] += penalty
    weights = scipy.linalg.inv(gram, overwrite_a=True, check_finite=False)
    weights = np.ascontiguousarray(weights / -weights.diagonal())
    np.fill_diagonal(weights, 0)
    return _by_scores(split, matrix, lambda own: matrix[own] @ weights)


def popular_now(split, share):
    """The most picked among the latest `share` of the entries, or of all without times."""
    train, times = split.train, split.train.timestamps
    is_late = slice(None) if times is None else times >= np.sort(times)[-int(share * times.size)]
    counts = np.bincount(train.item_codes[is_late], minlength=train.n_items).astype(np.float32)
    return _by_scores(split, matrix_of(train), lambda own: np.tile(counts, (own.size, 1)), counts)


def most_bought(split):
    """Each user's own most frequent items, and then everyone's."""
    matrix, counts = matrix_of(split.train), split.train.item_counts
    return _by_scores(
        split, matrix, lambda own: matrix[own].toarray() + counts / (counts.max() + 1)
    )
