"""Slow, obvious versions of what the kernels compute, and data to try them on."""

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

KINDS = [("diag", 1), ("full", 1), ("diag", 3), ("full", 3)]


def correlated(n_rows, n_features, seed=0, regimes=1):
    """Gaussian rows. The seed changes the rows and not their distribution."""
    shape, rng = np.random.default_rng(n_features), np.random.default_rng(seed)
    mixing = np.eye(n_features) + shape.normal(size=(n_features, n_features)) / n_features**0.5 / 2
    centres = shape.normal(0, 6, (regimes, n_features))
    return (
        rng.normal(size=(n_rows, n_features)) @ mixing + centres[rng.integers(regimes, size=n_rows)]
    )


def with_gaps(X, share=0.2, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def layouts(X):
    """The same values, in every arrangement that an array can have."""
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    unaligned[:] = X
    yield from (X, np.asfortranarray(X), unaligned, X.astype(X.dtype.newbyteorder()))
    yield np.repeat(X, 2, axis=0)[::2]
    yield np.repeat(X, 3, axis=1)[:, ::3]
    yield np.asfortranarray(np.vstack([X, X]))[: len(X)]
    yield X[::-1, ::-1].copy()[::-1, ::-1]


def _components(detector):
    covariances, ridge = detector.covariances_, detector._fit.model.mixture.ridge
    for k, covariance in enumerate(covariances):
        covariance = covariance if covariance.ndim == 2 else np.diag(covariance)
        yield detector.weights_[k], detector.means_[k], covariance, covariance - np.diag(ridge[k])


def _marginal(row, seen, mean, covariance):
    if not seen.any():
        return 0.0
    return multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)]).logpdf(row[seen])


def score(detector, row):
    """The expected log density of a row, given the values that it has."""
    seen = ~np.isnan(row)
    if not seen.any():
        return -np.inf
    marginals, expected = [], []
    for weight, mean, covariance, unshrunk in _components(detector):
        corner, gap = np.ix_(seen, seen), (row - mean)[seen]
        inverse = np.linalg.inv(covariance[corner])
        usual = np.trace(np.linalg.solve(covariance, unshrunk)) - np.trace(
            inverse @ unshrunk[corner]
        )
        peak = multivariate_normal(mean, covariance).logpdf(mean)
        marginals.append(np.log(weight) + _marginal(row, seen, mean, covariance))
        expected.append(np.log(weight) + peak - (gap @ inverse @ gap + usual) / 2)
    return logsumexp(marginals) + softmax(marginals) @ np.subtract(expected, marginals)


def conditional(detector, row, feature):
    """A feature's mean given the row's other values, and its squared deviation."""
    others = ~np.isnan(row) & (np.arange(len(row)) != feature)
    logs, means, squares = [], [], []
    for weight, mean, covariance, _ in _components(detector):
        slopes = np.linalg.solve(covariance[np.ix_(others, others)], covariance[others, feature])
        logs.append(np.log(weight) + _marginal(row, others, mean, covariance))
        means.append(mean[feature] + slopes @ (row - mean)[others])
        variance = covariance[feature, feature] - slopes @ covariance[others, feature]
        squares.append((row[feature] - means[-1]) ** 2 / variance)
    return softmax(logs) @ means, np.min(squares + 2 * (max(logs) - np.array(logs)))


def quality(labels, flagged, beta=1):
    """F-beta, precision and recall."""
    hits, n_flagged, n_anomalies = (flagged & labels).sum(), flagged.sum(), labels.sum()
    f_beta = (1 + beta**2) * hits / (beta**2 * n_anomalies + n_flagged)
    return f_beta, hits / max(n_flagged, 1), hits / n_anomalies


def grid_search(labels, density, steps):
    """The course's loop."""
    best_epsilon, best_f1 = None, -1
    for epsilon in np.linspace(density.min(), density.max(), steps):
        f1 = quality(labels, density < epsilon)[0]
        if f1 > best_f1:
            best_epsilon, best_f1 = epsilon, f1
    return best_epsilon, best_f1
