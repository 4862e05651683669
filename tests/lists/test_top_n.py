import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastx8._kernels.ratings.grouping import SparseRows, offsets_from
from fastx8._kernels.runtime import thread_limit
from fastx8._kernels.signals.candidates import score_candidates
from fastx8._kernels.signals.catalogue import pack_catalogue, pack_parts
from fastx8._kernels.signals.queries import Queries
from fastx8._kernels.signals.top_n import select_top


def sparse(matrix):
    rows, columns = matrix.nonzero()
    offsets = offsets_from(np.bincount(rows, minlength=len(matrix)))
    return SparseRows.of(offsets, columns.astype(np.int32), matrix[rows, columns].astype("f"))


def writable(rows):
    return rows.offsets.copy(), rows.partners.copy()


def problem(draw, rng, n_users, n_items, widths, n_sparse, density=0.05):
    """The kernel's arguments, and all scores by plain matrix products."""
    vectors = [draw(n_items, k) * rng.integers(0, 4, (n_items, 1)).astype("f") for k in widths]
    users = draw(n_users, sum(widths))
    scales, link_scales = rng.integers(0, 3, (len(widths), n_items)), rng.integers(1, 3, n_items)
    links = [
        draw(n_items, n_items) * (rng.random((n_items,) * 2) < density) for _ in range(n_sparse)
    ]
    history, biases = sparse(rng.random((n_users, n_items)) < density), draw(n_items)
    weights = draw(len(widths) + n_sparse, history.partners.size)

    scaled = [v * s[:, None] for v, s in zip(vectors, scales, strict=True)]
    scores = biases + users.astype(float) @ np.hstack([np.zeros((n_items, 0)), *scaled]).T
    for table, own in zip(links, weights[len(widths) :], strict=True):
        profile = np.zeros((n_users, n_items))
        profile[history.owners(), history.partners] = own
        scores += profile @ table * link_scales
    items = rng.permutation(n_items)[: n_items - n_items // 10]
    scores[:, np.setdiff1d(np.arange(n_items), items)] = -np.inf
    norms = np.reshape([np.linalg.norm(v, axis=1) for v in vectors], scales.shape)
    own = (array[..., items] for array in (biases, link_scales, scales, norms))
    catalogue = pack_catalogue(items, n_items, *own)
    parts = pack_parts(vectors, [sparse(table) for table in links])
    return (catalogue, parts, Queries(users, *writable(history), weights)), scores


@settings(max_examples=60)
@given(
    st.sampled_from([1, 2, 9, 150, 600]),
    st.integers(1, 400),
    st.sampled_from([1, 2, 10, 60, 900]),
    st.lists(st.integers(1, 35), max_size=3),
    st.integers(0, 2),
)
def test_lists_match_a_full_sort_with_ties_by_item_order(n_users, n_items, n, widths, n_sparse):
    # Small whole numbers make scores exact, and ties frequent.
    rng = np.random.default_rng(n_items)
    arguments, scores = problem(
        lambda *shape: rng.integers(-2, 3, shape).astype("f"),
        rng,
        n_users,
        n_items,
        widths,
        n_sparse,
    )
    everything = np.arange(n_users + 1) * n_items, np.tile(np.arange(n_items, dtype="i"), n_users)
    np.testing.assert_array_equal(score_candidates(*arguments, *everything), scores.ravel())

    is_barred = rng.random(scores.shape) < 0.2
    top = select_top(*arguments, writable(sparse(is_barred)), n)
    scores[is_barred] = -np.inf
    for row, own in enumerate(scores):
        expected = [i for i in np.argsort(-own, kind="stable")[:n] if own[i] > -np.inf]
        assert top.items[top.users == row].tolist() == expected
        assert top.ranks[top.users == row].tolist() == list(range(1, len(expected) + 1))
        assert top.scores[top.users == row].tolist() == own[expected].tolist()


@pytest.mark.parametrize(("n", "density"), [(10, 0.01), (2500, 0.1)])
def test_a_list_depends_on_neither_threads_nor_the_other_users(n, density):
    # The second case links more items than a thread holds at once.
    rng = np.random.default_rng(0)
    (catalogue, parts, queries), scores = problem(
        lambda *shape: rng.standard_normal(shape, "f"), rng, 500, 3000, [37, 8], 1, density
    )

    def lists(users):
        nothing = writable(sparse(np.zeros((len(users), 1))))
        top = select_top(catalogue, parts, queries.take(np.array(users)), nothing, n)
        return top.items.reshape(-1, n), top.scores.reshape(-1, n)

    best, best_scores = lists(range(500))
    np.testing.assert_allclose(best_scores, -np.sort(-scores)[:, :n], atol=1e-3)
    np.testing.assert_equal(lists([77]), (best[77:78], best_scores[77:78]))
    with thread_limit(1):
        np.testing.assert_equal(lists(range(500)), (best, best_scores))
