"""The fitting kernels against slow, obvious references."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from fastx8._kernels.ratings.grouping import SparseRows, offsets_from, transpose
from fastx8._kernels.recommend.link import Link, scan_links
from fastx8._kernels.recommend.row_solve import RowPrior, solve_rows
from fastx8._kernels.recommend.sgd import SgdTable, build_grid, run_epoch
from fastx8._kernels.recommend.tables import Embeddings, column_moments
from fastx8.recommend.factors import Factorisation, Prior


def random_rows(rng, counts, n_partners):
    partners = np.concatenate([np.sort(rng.choice(n_partners, c, replace=False)) for c in counts])
    values = rng.standard_normal(partners.size, np.float32)
    return SparseRows.of(offsets_from(np.array(counts)), partners.astype(np.int32), values)


def random_side(rng, n_rows, k):
    vectors = rng.normal(0, 0.3, (n_rows, k + 1))
    return Embeddings(np.float32(vectors), np.float32(rng.uniform(0.25, 4, n_rows)))


def design_and_targets(rows, row, side):
    span = slice(*rows.offsets[row : row + 2])
    partners = side.take(rows.partners[span])
    roots = np.sqrt(partners.noise_weights, dtype=float)
    design = np.column_stack([partners.factors, np.ones(roots.size)]) * roots[:, None]
    return design, (rows.values[span] - partners.biases) * roots


def posterior(rows, row, side, prior):
    design, targets = design_and_targets(rows, row, side)
    pull = prior.strengths[row] * prior.precision
    precision = prior.rating_weights[row] * design.T @ design + np.diag(pull)
    right = prior.rating_weights[row] * design.T @ targets + pull * prior.means[row]
    return np.linalg.solve(precision, right), precision


factor_counts = st.one_of(st.integers(1, 70), st.sampled_from([127, 256]))
row_counts = st.lists(st.sampled_from([0, 1, 2, 7, 33, 600]), min_size=1, max_size=20)


@given(factor_counts, row_counts)
def test_row_solve_matches_the_normal_equations(k, counts):
    rng, n = np.random.default_rng(k), len(counts)
    rows, side = random_rows(rng, counts, 600), random_side(rng, 600, k)
    precision, strengths, weights = (np.float32(rng.uniform(1, 3, size)) for size in (k + 1, n, n))
    prior = RowPrior(random_side(rng, n, k).vectors, precision, strengths, weights)
    means, draws = np.full((2, n, k + 1), np.nan, np.float32)
    errors = solve_rows(rows, side, prior, means, draws, 1)
    for row in range(n):
        np.testing.assert_allclose(means[row], posterior(rows, row, side, prior)[0], atol=2e-4)
        design, targets = design_and_targets(rows, row, side)
        squares = ((design @ draws[row] - targets) ** 2).sum()
        assert errors[row] == pytest.approx(squares, rel=1e-3, abs=1e-2)


@given(factor_counts, st.sampled_from([1, 20, 600]), st.booleans())
def test_fold_in_matches_the_normal_equations(k, count, linked):
    rng = np.random.default_rng(k)
    row, items = random_rows(rng, [count], 600), random_side(rng, 601, k)
    mean, link = random_side(rng, 1, k).vectors[0], random_side(rng, 600, k).vectors
    prior = Prior.ridge(k, 2.0, 1.0, 0.01)._replace(mean=mean, link=link if linked else None)
    model = Factorisation((Embeddings.zeros(1, k), items), (prior, prior), 1.5)
    mean = mean + linked * link[row.partners].sum(axis=0) / count**0.5
    whole = RowPrior([mean], prior.precision, [1 + 0.01 * count], [1.5])
    folded = model.fold_in(row.partners, row.values)
    np.testing.assert_allclose(folded.vectors[0], posterior(row, 0, items, whole)[0], atol=2e-4)


@given(st.integers(1, 50), st.integers(1, 40))
def test_column_moments(n_rows, k):
    vectors = random_side(np.random.default_rng(k), n_rows, k).vectors
    exact = vectors.astype(float)
    np.testing.assert_allclose(column_moments(vectors), [exact.sum(0), (exact**2).sum(0)])


def test_draws_follow_the_posterior():
    rng, k, n = np.random.default_rng(0), 4, 100_000
    side = random_side(rng, 6, k)
    partners, values = np.tile(np.arange(6, dtype=np.int32), n), np.ones(6 * n, np.float32)
    rows, ones = SparseRows.of(6 * np.arange(n + 1), partners, values), np.ones(n, np.float32)
    centres, means, draws = np.zeros((3, n, k + 1), np.float32)
    prior = RowPrior(centres, ones[: k + 1], ones, ones)
    solve_rows(rows, side, prior, means, draws, 2**31 - 5)
    mean, precision = posterior(rows, 0, side, prior)
    whitened = (draws - mean) @ np.linalg.cholesky(precision)
    np.testing.assert_allclose(np.cov(whitened.T), np.eye(k + 1), atol=0.02)
    assert scipy.stats.kstest(whitened.ravel(), "norm").statistic < 0.004
    assert abs(scipy.stats.kurtosis(whitened.ravel())) < 0.04
    assert abs(np.corrcoef(whitened[1:, 0], whitened[:-1, 0])[0, 1]) < 0.015


@pytest.mark.parametrize("width", [45, 64])
def test_link_scans_sample_the_posterior(width):
    rng = np.random.default_rng(0)
    rows = random_rows(rng, [1, 2, 3, 4, 2, 3], 4)
    norms = (1 / np.sqrt(rows.counts())).astype(np.float32)
    pattern = np.zeros((6, 4))
    pattern[rows.owners(), rows.partners] = norms[rows.owners()]
    observed, samples = rng.normal(size=(6, 1)), []
    residuals, weights = np.zeros((6, width), np.float32), np.zeros((4, width), np.float32)
    residuals += observed
    precisions, by_partner = np.float32([[3], [2]]).repeat(width, axis=1), transpose(rows, 4)
    for seed in rng.integers(2**31, size=1500).tolist():
        link = Link(norms, residuals, weights, precisions, seed)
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
    rng, k, rate = np.random.default_rng(n_bands), 5, 1e-5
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

    factors, expected = rng.normal(0, 0.3, (600, k)), np.zeros((len(counts), k))
    users, items = SgdTable(expected, 0, 0), SgdTable(factors, 0, 0)
    np.add.at(expected, rows.owners(), rows.values[:, None] * factors[rows.partners])
    squares = run_epoch(grid, np.arange(n_bands), users, items, rate)
    assert squares == pytest.approx((rows.values**2).sum(), rel=1e-2)
    np.testing.assert_allclose(users.embeddings().factors[:-1] / rate, expected, 1e-2, 0.1)


@given(st.lists(st.sampled_from([0, 1, 50, 30_000]), min_size=1, max_size=300))
def test_every_row_is_solved_however_uneven_the_rows(counts):
    offsets, ones = offsets_from(np.array(counts)), np.ones(len(counts), np.float32)
    rows = SparseRows.of(offsets, np.zeros(offsets[-1], np.int32), np.ones(offsets[-1], np.float32))
    means, prior = np.zeros((len(counts), 2), np.float32), np.ones(2, np.float32)
    solve_rows(rows, Embeddings.zeros(1, 1), RowPrior(means + 3, prior, ones, ones), means)
    np.testing.assert_allclose(means[:, 1], (rows.counts() + 3) / (rows.counts() + 1), rtol=1e-4)
