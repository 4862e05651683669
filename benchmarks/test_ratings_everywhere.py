"""Every ratings call, on every way in."""

from copy import copy
from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import fastx8 as fx
from benchmarks.everywhere import time_cells

TINY = (30, 20, 200)
SHAPES = {"usual": (2000, 1500, 100_000), "×10": (20_000, 1500, 1_000_000)}
MILLION_ITEMS = (500, 1_000_000, 2_000_000)
FACTORS = [7, 50, 200]


@cache
def columns(shape):
    users, items, values = fx.datasets.make_ratings(*shape)
    if shape == MILLION_ITEMS:
        items = np.arange(items.size) // 2
    return users.astype(np.int64), items.astype(np.int64), values.astype(float)


def as_text(ids):
    return ids.astype(str).astype(object)


@cache
def model_of(shape, n_factors, text=False):
    users, items, values = columns(shape)
    ratings = fx.Ratings.from_arrays(
        *(map(as_text, (users, items)) if text else (users, items)), values
    )
    return fx.Recommender("sgd", "rating", n_factors, n_iter=3).fit(ratings)


def table(case, work, ways, check, shapes=SHAPES):
    """`ways` maps a name to a function of a shape that gives fastx8's call and the plain way's."""
    shapes = {"usual": TINY} if case.small else shapes
    case.budget = case.budget and 0.1
    case.time(work, next(iter(ways.values()))(shapes["usual"])[0])
    seconds = time_cells(case, ways, shapes.values(), lambda w, s: ways[w](s), case.budget, check)
    if "×10" in shapes:
        case.figure("steepest growth", max(seconds[:, 1] / seconds[:, 0]) / 10, at_most=2)


def same_matrix(ratings, matrix):
    assert (ratings.to_sparse() != matrix).nnz == 0


def close(found, expected):
    for part, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(part, other, rtol=1e-4, atol=1e-2)  # the peer may be float32


def plain_matrix(users, items, values):
    codes = (pd.factorize(np.asarray(ids), sort=True)[0] for ids in (users, items))
    return scipy.sparse.coo_array((np.asarray(values), tuple(codes))).tocsr()


def test_from_columns(case):
    def arrays(convert, shape):
        given = convert(*columns(shape))
        return partial(fx.Ratings.from_arrays, *given), partial(plain_matrix, *given)

    def frames(library, text, shape):
        users, items, values = columns(shape)
        ids = (as_text(users).tolist(), as_text(items).tolist()) if text else (users, items)
        frame = library.DataFrame(
            dict(zip(("user", "item", "rating"), (*ids, values), strict=True))
        )
        return partial(fx.Ratings.from_frame, frame), lambda: plain_matrix(
            *(frame[c] for c in frame.columns)
        )

    ways = {
        "int64": partial(arrays, lambda *given: given),
        "int32, float32": partial(
            arrays, lambda u, i, v: (u.astype("i4"), i.astype("i4"), v.astype("f4"))
        ),
        "strided": partial(arrays, lambda *given: [c.repeat(2)[::2] for c in given]),
        "strings": partial(arrays, lambda u, i, v: (as_text(u), as_text(i), v)),
    }
    for library in (pd, pl):
        for text in (False, True):
            ways[library.__name__ + " strings" * text] = partial(frames, library, text)
    table(
        case,
        "`Ratings.from_arrays` and `from_frame`, against `factorize` and SciPy",
        ways,
        same_matrix,
    )


def test_from_matrix(case):
    def calls(convert, shape):
        Y = convert(plain_matrix(*columns(shape)).toarray())
        return partial(fx.Ratings.from_matrix, Y, "users", missing=0), partial(
            scipy.sparse.csr_array, Y
        )

    converters = {"C": np.asarray, "Fortran": np.asfortranarray, "uint8": lambda Y: Y.astype("u1")}
    ways = {way: partial(calls, convert) for way, convert in converters.items()}
    table(case, "`Ratings.from_matrix`, against SciPy", ways, same_matrix)


@pytest.mark.parametrize("k", FACTORS)
def test_cost_and_gradient(case, k):
    def calls(convert, shape):
        ratings = fx.Ratings.from_arrays(*columns(shape))
        rng, errors = np.random.default_rng(0), ratings.to_sparse().astype(float)
        X, Theta = (convert(rng.normal(size=(n, k))) for n in (ratings.n_items, ratings.n_users))
        users, items = ratings.user_codes, ratings.item_codes

        def plain():
            errors.data = np.einsum("nk,nk->n", X[items], Theta[users]) - ratings.values
            penalty = np.sum(X**2, dtype=float) + np.sum(Theta**2, dtype=float)
            cost = (errors.data @ errors.data + penalty) / 2
            return cost, errors.T @ Theta + X, errors @ X + Theta

        return partial(fx.cost_and_gradient, X, Theta, ratings, 1), plain

    converters = {"C": np.asarray, "Fortran": np.asfortranarray, "float32": np.float32}
    ways = {way: partial(calls, convert) for way, convert in converters.items()}
    table(case, f"`cost_and_gradient`, {k} factors, against `scipy.sparse`", ways, close)


class Plain:
    """A fitted model's answers, worked out with NumPy and pandas from its exported factors."""

    def __init__(self, model):
        self.mean, self.rated = model.mean_, model.ratings_.to_sparse()
        sides = model.user_factors(), model.item_factors()
        self.user_index, self.item_index = (pd.Index(side.ids) for side in sides)
        self.item_ids = sides[1].ids
        self.U, self.V = (side.factors.astype(np.float32) for side in sides)
        self.user_bias, self.item_bias = (side.biases.astype(np.float32) for side in sides)
        self.unit = self.V / np.linalg.norm(self.V, axis=1, keepdims=True)
        self.trust = np.float32(model.item_counts_ / (model.item_counts_ + 5))

    def predict(self, users, items):
        u, i = self.user_index.get_indexer(users), self.item_index.get_indexer(items)
        scores = np.einsum("nk,nk->n", self.U[u], self.V[i]) + self.user_bias[u] + self.item_bias[i]
        return (scores + self.mean).clip(1, 5)

    def best(self, scores, n):
        """Each row's best items, and their scores."""
        n = min(n, scores.shape[1])
        top = np.argpartition(scores, -n)[:, -n:]
        kept = np.take_along_axis(scores, top, 1)
        order = np.argsort(-kept)
        return self.item_ids[np.take_along_axis(top, order, 1)], np.take_along_axis(kept, order, 1)

    def recommend(self, first, last, n):
        lists, step = [], max(4_000_000 // len(self.V), 16)
        for start in range(first, last, step):
            stop = min(start + step, last)
            scores, ends = self.U[start:stop] @ self.V.T, self.rated.indptr[start : stop + 1]
            scores += self.item_bias
            rows = np.arange(stop - start).repeat(np.diff(ends))
            scores[rows, self.rated.indices[ends[0] : ends[-1]]] = -np.inf
            items, best = self.best(scores, n)
            best += self.mean + self.user_bias[start:stop, None]
            lists.append((items, best))
        return [np.concatenate(column) for column in zip(*lists, strict=True)]

    def similar_items(self, item, n):
        code = self.item_index.get_loc(item)
        scores = self.unit @ self.unit[code] * self.trust
        scores[code] = -np.inf
        return self.best(scores[None], n)


def same_lists(found, expected):
    """The same scores at each rank, and the same items but where rounding swaps neighbours."""
    listed = np.isfinite(expected[1])
    items, scores = (column[listed] for column in expected)
    if hasattr(found, "similarity"):
        np.testing.assert_allclose(found.similarity, scores, atol=1e-3)
    else:
        np.testing.assert_allclose(found.rating, scores.clip(1, 5), atol=1e-3)
    assert np.mean(found.item == items) > 0.95


@pytest.mark.parametrize("k", FACTORS)
def test_predict(case, k):
    def calls(pack, text, shape):
        users, items = (as_text(ids) if text else ids for ids in columns(shape)[:2])
        model = model_of(shape, k, text)
        pairs, plain = pack(users, items), Plain(model)
        sides = (
            (lambda: pairs.T)
            if isinstance(pairs, np.ndarray)
            else lambda: (pairs["user"].to_numpy(), pairs["item"].to_numpy())
        )
        return partial(model.predict, pairs), lambda: plain.predict(*sides())

    ways = {
        "C": partial(calls, lambda u, i: np.column_stack([u, i]), False),
        "Fortran": partial(calls, lambda u, i: np.array([u, i]).T, False),
        "strings": partial(calls, lambda u, i: np.column_stack([u, i]), True),
        "pandas": partial(calls, lambda u, i: pd.DataFrame({"user": u, "item": i}), False),
        "Polars": partial(calls, lambda u, i: pl.DataFrame({"user": u, "item": i}), False),
    }
    table(
        case,
        f"`predict`, {k} factors, against NumPy",
        ways,
        partial(np.testing.assert_allclose, atol=1e-4),
    )


def list_calls(call, k, n, shape):
    model = model_of(shape, k)
    plain, user = Plain(model), model.user_ids_[3]
    return {
        "all users": (
            partial(model.recommend, None, n),
            partial(plain.recommend, 0, len(plain.U), n),
        ),
        "one user": (
            partial(model.recommend, user, n),
            lambda: plain.recommend(code := plain.user_index.get_loc(user), code + 1, n),
        ),
        "`similar_items`": [
            partial(m.similar_items, model.item_ids_[3], n) for m in (model, plain)
        ],
    }[call]


LIST_CALLS = ["all users", "one user", "`similar_items`"]


@pytest.mark.parametrize("n", [1, 1000])
@pytest.mark.parametrize("k", FACTORS)
def test_lists(case, k, n):
    ways = {call: partial(list_calls, call, k, n) for call in LIST_CALLS}
    table(case, f"Top {n:,}, {k} factors, against NumPy", ways, same_lists)


@pytest.mark.parametrize("n", [1, 1000])
def test_a_million_items(case, n):
    ways = {call: partial(list_calls, call, 50, n) for call in LIST_CALLS}
    work = f"Top {n:,} of a million items with 2 ratings each, 50 factors, against NumPy"
    table(case, work, ways, same_lists, {"usual": MILLION_ITEMS})


def test_splits(case):
    def calls(split, hold_out, shape):
        users, items, values = columns(shape)
        times = np.random.default_rng(0).integers(10**9, size=users.size)
        ratings = fx.Ratings.from_arrays(users, items, values, times)
        frame = pd.DataFrame({"user": users, "time": times})

        def plain():
            held = hold_out(frame, np.random.default_rng(0))
            return [plain_matrix(users[part], items[part], values[part]) for part in (~held, held)]

        return partial(split, ratings), plain

    rules = {
        "random_split": lambda frame, rng: rng.permutation(len(frame)) < 0.2 * len(frame),
        "user_split": lambda frame, rng: (
            pd.Series(rng.random(len(frame))).groupby(frame.user).rank(pct=True).to_numpy() > 0.8
        ),
        "time_split": lambda frame, _: (frame.time > frame.time.quantile(0.8)).to_numpy(),
    }
    ways = {f"`{n}`": partial(calls, getattr(fx.metrics, n), rule) for n, rule in rules.items()}

    def same_split(parts, matrices):
        """Random splits differ in their ratings, but neither in their sum nor in their sizes."""
        assert sum(p.values.sum(dtype=float) for p in parts) == sum(m.sum() for m in matrices)
        assert len(parts[0]) == pytest.approx(matrices[0].nnz, rel=0.1)

    table(case, "Splits, against pandas and SciPy", ways, same_split)


def test_evaluation(case):
    def halves(shape):
        train, test = fx.metrics.random_split(fx.Ratings.from_arrays(*columns(shape)))
        model = fx.Recommender("sgd", "rating", 50, n_iter=3).fit(train)
        is_known = np.isin(test.users, train.user_ids) & np.isin(test.items, train.item_ids)
        return model, Plain(model), test.subset(is_known)

    def errors(shape):
        model, plain, test = halves(shape)

        def by_hand():
            missed = plain.predict(test.users, test.items) - test.values
            return np.sqrt(np.mean(missed**2)), np.abs(missed).mean()

        return lambda: fx.metrics.rating_errors(model, test)[:2], by_hand

    def ranking(shape):
        model, plain, test = halves(shape)

        def by_hand():
            liked = pd.DataFrame({"user": test.users, "item": test.items})[test.values >= 4]
            items, _ = plain.recommend(0, len(plain.U), 10)
            users = plain.user_index.repeat(items.shape[1])
            hits = pd.DataFrame({"user": users, "item": items.ravel()}).merge(liked)
            return [len(hits) / 10 / liked.user.nunique()]

        return lambda: [fx.metrics.ranking_scores(model, test, 10, 4).model.precision], by_hand

    ways = {"`rating_errors`": errors, "`ranking_scores`": ranking}
    table(case, "Evaluation, 50 factors, against NumPy and pandas", ways, close)


@pytest.mark.parametrize("share", [0, 0.01])
def test_update(case, share):
    def calls(solver, shape):
        given = columns(shape)
        n_new = 1 + int(share * len(given[0]))
        new, old = (
            fx.Ratings.from_arrays(*(column[rows] for column in given))
            for rows in (slice(n_new), slice(n_new, None))
        )
        model, whole = fx.Recommender(solver).fit(old), fx.Ratings.from_arrays(*given)
        return lambda: copy(model).update(new), partial(fx.Recommender(solver).fit, whole)

    def as_accurate(updated, refitted):
        ratings = refitted.ratings_
        same_matrix(updated.ratings_, ratings.to_sparse())
        assert updated.score(ratings) == pytest.approx(refitted.score(ratings), abs=0.05)

    work = f"`update` with {f'{share:.0%} of the ratings' if share else 'one rating'}"
    ways = {solver: partial(calls, solver) for solver in ("als", "sgd")}
    table(case, f"{work}, against fitting again", ways, as_accurate)
