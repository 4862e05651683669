"""Generated server metrics with labelled anomalies."""

from typing import NamedTuple

import numpy as np

from fastx8._base.checks import check_integer, check_number, check_seed, require_memory

# Name, usual value, standard deviation, and correlation with the server's load.
_METRICS = (
    ("latency_ms", 14.0, 1.3, 0.4),
    ("throughput_mb_s", 15.0, 1.3, 0.5),
    ("cpu_percent", 48.0, 7.0, 0.9),
    ("memory_bytes", 9e9, 6e8, 0.7),
    ("requests_per_s", 900.0, 110.0, 0.95),
    ("connections", 240.0, 30.0, 0.85),
    ("disk_wait_ms", 4.0, 0.4, 0.3),
    ("cache_hit_ratio", 0.8, 0.02, -0.6),
)
_MINUTES_A_DAY = 1440


class GeneratedMetrics(NamedTuple):
    """Rows `X` (n_rows, n_features), their labels `y` (1 = anomaly), and the columns' names."""

    X: np.ndarray
    y: np.ndarray
    feature_names: list[str]


def make_server_metrics(
    n_rows: int = 1000,
    n_features: int = 8,
    anomaly_fraction: float = 0.02,
    random_state: int | None = 0,
) -> GeneratedMetrics:
    """Generate per-minute metrics in mixed units, which follow a shared daily load.

    In an anomalous row up to three metrics jump by 3 to 7 standard deviations. The seed changes
    the rows and not the server, so sets made with different seeds serve as training and test data.

    Parameters
    ----------
    n_rows, n_features : int
    anomaly_fraction : float
        The share of rows that are anomalous.
    random_state : int or None
        The seed.

    Returns
    -------
    GeneratedMetrics
        The (n_rows, n_features) metrics, their (n_rows,) labels, and their names.

    Examples
    --------
    >>> X, y, names = make_server_metrics(n_rows=1000, n_features=2)
    >>> X.shape, int(y.sum()), names
    ((1000, 2), 20, ['latency_ms', 'throughput_mb_s'])
    """
    n_rows, n_features = check_integer("n_rows", n_rows), check_integer("n_features", n_features)
    n_anomalies = round(n_rows * check_number("anomaly_fraction", anomaly_fraction, 0, 1))
    require_memory(16 * n_rows * n_features, f"generating {n_rows:,} × {n_features:,} metrics")
    rng = np.random.default_rng(check_seed(random_state))
    copy, kind = np.divmod(np.arange(n_features), len(_METRICS))
    names = [_METRICS[k][0] + (f"_{c + 1}" if c else "") for c, k in zip(copy, kind, strict=True)]
    usual, spread, correlation = np.array([metric[1:] for metric in _METRICS])[kind].T

    minutes = np.arange(n_rows) + rng.integers(_MINUTES_A_DAY)
    load = 0.85 * np.sin(2 * np.pi * minutes / _MINUTES_A_DAY) + 0.8 * rng.standard_normal(n_rows)
    X = rng.standard_normal((n_rows, n_features))
    X *= np.sqrt(1 - correlation**2)
    X += np.outer(load, correlation)

    anomalies = rng.choice(n_rows, n_anomalies, replace=False)
    for _ in range(min(3, n_features)):
        jumps = rng.uniform(3, 7, n_anomalies) * rng.choice([-1, 1], n_anomalies)
        X[anomalies, rng.integers(n_features, size=n_anomalies)] = jumps
    X *= spread
    X += usual
    y = np.zeros(n_rows, np.int64)
    y[anomalies] = 1
    return GeneratedMetrics(X, y, names)
