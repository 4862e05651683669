"""The fitting kernels against slow, obvious references."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from fastx8._kernels.ratings.grouping import SparseRows, offsets_from, transpose
from fastx8._kernels.recommend.gram import table_gram
from fastx8._kernels.recommend.link import Link, scan_links
from fastx8._kernels.recommend.row_solve import RowPrior, plan_tasks, solve_rows
from fastx8._kernels.recommend.sgd import build_grid, run_epoch
from fastx8._kernels.recommend.tables import aligned_zeros, new_table, padded, split_rows
from fastx8.recommend.factors import Factorisation, Side


def random_rows(rng, counts, n_partners):
    partners = np.concatenate([np.sort(rng.choice(n_partners, c, replace=False)) for c in counts])
    values = rng.standard_normal(partners.size, np.float32)
    return SparseRows.of(offsets_from(np.array(counts)), partners.astype(np.int32), values)


def random_table(rng, n_rows, k):
    table = new_table(n_rows, k)
    table[:, : k + 1] = rng.normal(0, 0.3, (n_rows, k + 1))
    table[:, k + 1] = rng.uniform(0.5, 2, n_rows)
    return table


def design_and_targets(rows, row, table, k):
    span = slice(*rows.offsets[row : row + 2])
    partners = table[rows.partners[span]].astype(float)
    gains = partners[:, k + 1]
    design = np.column_stack([partners[:, :k], np.ones(gains.size)]) * gains[:, None]
    return design, (rows.values[span] - partners[:, k]) * gains


def posterior(rows, row, table, k, prior):
    design, targets = design_and_targets(rows, row, table, k)
    pull = prior.prior_weights[row] * prior.precision[: k + 1]
    precision = prior.rating_weights[row] * design.T @ design + np.diag(pull)
    if prior.shared.size:
        precision[:k, :k] += table[:, :k].T @ table[:, :k]
    right = prior.rating_weights[row] * design.T @ targets + pull * prior.means[row, : k + 1]
    return np.linalg.solve(precision, right), precision


factor_counts = st.one_of(st.integers(1, 70), st.sampled_from([127, 256]))
row_counts = st.lists(st.sampled_from([0, 1, 2, 7, 33, 600]), min_size=1, max_size=20)


@given(factor_counts, row_counts, st.booleans())
def test_row_solve_matches_the_normal_equations(k, counts, shared):
    rng, n = np.random.default_rng(k), len(counts)
    rows, table = random_rows(rng, counts, 600), random_table(rng, 600, k)
    precision, strengths, weights = (
        rng.uniform(1, 3, size).astype(np.float32) for size in (table.shape[1], n, n)
    )
    ungained = table.copy()
    ungained[:, k + 1] = 1
    gram = table_gram(ungained, 600, k) if shared else table[:0]
    prior = RowPrior(random_table(rng, n, k), precision, strengths, weights, gram)
    means, draws = new_table(n, k), new_table(n, k)
    errors = solve_rows(rows, plan_tasks(rows, k), table, k, prior, means, draws, 1)
    for row in range(n):
        expected, _ = posterior(rows, row, table, k, prior)
        np.testing.assert_allclose(means[row, : k + 1], expected, atol=2e-4)
        design, targets = design_and_targets(rows, row, table, k)
        squares = ((design @ draws[row, : k + 1] - targets) ** 2).sum()
        assert shared or errors[row] == pytest.approx(squares, rel=1e-3, abs=1e-2)


@given(factor_counts, st.sampled_from([0, 1, 20, 600]), st.booleans())
def test_fold_in_matches_the_row_solve(k, count, linked):
    rng = np.random.default_rng(k)
    row, items = random_rows(rng, [count], 600), random_table(rng, 601, k)
    users = Side.blank(0, k, 2.0, 1.0, growth=0.01)._replace(table=random_table(rng, 1, k))
    users = (
        users._replace(link=items[1:])
        if linked
        else users._replace(shared=table_gram(items, 600, k))
    )
    model = Factorisation((users, users._replace(table=items)), k, 1.5)
    expected = new_table(1, k)
    pull = items[1:][row.partners].sum(axis=0) / max(count, 1) ** 0.5 if linked else 0
    prior = users.prior(row.counts(), users.table + pull, np.float32([1.5]))
    solve_rows(row, plan_tasks(row, k), items, k, prior, expected)
    folded = model.fold_in(row.partners, row.values)
    np.testing.assert_allclose(folded[0, : k + 1], expected[0, : k + 1], atol=2e-4)


def test_draws_follow_the_posterior():
    rng, k, n = np.random.default_rng(0), 4, 100_000
    table = random_table(rng, 6, k)
    partners, values = np.tile(np.arange(6, dtype=np.int32), n), np.ones(6 * n, np.float32)
    rows, ones = SparseRows.of(6 * np.arange(n + 1), partners, values), np.ones(n, np.float32)
    prior = RowPrior(new_table(n, k), np.ones(table.shape[1], np.float32), ones, ones, table[:0])
    draws = new_table(n, k)
    solve_rows(rows, plan_tasks(rows, k), table, k, prior, new_table(n, k), draws, 2**31 - 5)
    mean, precision = posterior(rows, 0, table, k, prior)
    whitened = (draws[:, : k + 1] - mean) @ np.linalg.cholesky(precision)
    np.testing.assert_allclose(np.cov(whitened.T), np.eye(k + 1), atol=0.02)
    assert scipy.stats.kstest(whitened.ravel(), "norm").statistic < 0.004
    assert abs(scipy.stats.kurtosis(whitened.ravel())) < 0.04
    assert abs(np.corrcoef(whitened[1:, 0], whitened[:-1, 0])[0, 1]) < 0.015


@pytest.mark.parametrize("width", [48, 64])
def test_link_scans_sample_the_posterior(width):
    rng = np.random.default_rng(0)
    rows = random_rows(rng, [1, 2, 3, 4, 2, 3], 4)
    reach = (1 / np.sqrt(rows.counts())).astype(np.float32)
    pattern = np.zeros((6, 4))
    pattern[rows.owners(), rows.partners] = reach[rows.owners()]
    observed, samples = rng.normal(size=(6, 1)), []
    residuals, weights = aligned_zeros(6, width), aligned_zeros(4, width)
    residuals += observed
    precisions, by_partner = np.float32([[3], [2]]).repeat(width, axis=1), transpose(rows, 4)
    for seed in rng.integers(2**31, size=1500).tolist():
        link = Link(reach, residuals, weights, precisions, seed)
        scan_links([by_partner], [link])
        samples.append(weights.copy())
    np.testing.assert_allclose(residuals, observed - pattern @ weights, atol=1e-4)
    covariance = np.linalg.inv(3 * pattern.T @ pattern + 2 * np.eye(4))
    samples = np.concatenate(samples[10:], axis=1)
    np.testing.assert_allclose(
        samples.mean(axis=1), 3 * covariance @ pattern.T @ observed[:, 0], atol=0.01
    )
    np.testing.assert_allclose(np.cov(samples), covariance, atol=0.005)


@given(row_counts.filter(any), st.integers(1, 6))
def test_sgd_takes_one_gradient_step_for_each_rating(counts, n_bands):
    rng, k, rate = np.random.default_rng(n_bands), padded(5), 1e-5
    rows = random_rows(rng, counts, 600)
    rows = rows.with_values(rows.values.clip(-2, 2))
    grid = build_grid(rows, np.bincount(rows.partners, minlength=600), n_bands)
    assert sorted(zip(*grid[1:], strict=True)) == list(zip(rows.owners(), *rows[1:], strict=True))
    for shift in range(n_bands):
        blocks = [slice(*grid.starts[a, (a + shift) % n_bands :][:2]) for a in range(n_bands)]
        for column in (grid.users, grid.items):
            assert sum(len(set(column[b])) for b in blocks) == len(
                {x for b in blocks for x in column[b]}
            )

    users, items = aligned_zeros(len(counts), k), aligned_zeros(600, k)
    items += rng.normal(0, 0.3, items.shape)
    extras = aligned_zeros(len(counts), 4), aligned_zeros(600, 4)
    expected = np.zeros(users.shape)
    np.add.at(expected, rows.owners(), rows.values[:, None] * items[rows.partners])
    squares = run_epoch(grid, np.arange(n_bands), (users, items), extras, rate)
    assert squares == pytest.approx((rows.values**2).sum(), rel=1e-2)
    np.testing.assert_allclose(users / rate, expected, rtol=1e-2, atol=0.1)


@given(st.lists(st.sampled_from([0, 1, 50, 10**6]), min_size=1, max_size=300))
def test_tasks_cover_every_row_once(counts):
    tasks = split_rows(offsets_from(np.array(counts)), 10, 100)
    assert sorted(row for task in tasks for row in range(*task)) == list(range(len(counts)))
