"""A generated fleet of servers, with cycles and labelled incidents."""

from dataclasses import dataclass

import numpy as np

from fastx8._base.checks import check_integer, check_number, check_seed, require_memory
from fastx8._base.tabular import Tabular

# Name, value when idle, what full load adds, and the noise as a share of the value.
_METRICS = (
    ("requests_per_s", 40.0, 900.0, 0.03),
    ("cpu_percent", 8.0, 50.0, 0.04),
    ("latency_ms", 12.0, 6.0, 0.04),
    ("memory_mb", 5000.0, 900.0, 0.005),
)
# What each kind of incident multiplies those metrics by: an outage, a slowdown and a leak.
_INCIDENTS = ((0.05, 0.3, 1.0, 1.0), (1.0, 1.3, 2.0, 1.0), (1.0, 1.0, 1.0, 1.12))
_START = np.datetime64("2025-03-03T00:00:00", "us")  # a Monday
_HOUR, _DAY = 3600, 86400


@dataclass(frozen=True, eq=False)
class GeneratedFleet(Tabular):
    """Rows in order of time and host. `to_pandas` and its like give them as a frame.

    Attributes
    ----------
    times, hosts : ndarray of shape (n_rows,)
    X : ndarray of shape (n_rows, n_features)
    y : ndarray of shape (n_rows,)
        1 for a row in an incident.
    feature_names : list of str
    """

    times: np.ndarray
    hosts: np.ndarray
    X: np.ndarray
    y: np.ndarray
    feature_names: list[str]

    def to_dict(self) -> dict[str, np.ndarray]:
        """Give the columns `timestamp`, `host`, the metrics and `label`.

        Returns
        -------
        dict of str to ndarray
        """
        metrics = dict(zip(self.feature_names, self.X.T, strict=True))
        return {"timestamp": self.times, "host": self.hosts, **metrics, "label": self.y}


def make_fleet(
    n_hosts: int = 3,
    n_days: float = 21,
    n_features: int = 4,
    step_seconds: int = 300,
    n_incidents: int = 3,
    random_state: int | None = 0,
) -> GeneratedFleet:
    """Generate servers of different sizes, whose load has a daily cycle and quiet weekends.

    Parameters
    ----------
    n_hosts : int
    n_days : float
        They start on Monday, 3 March 2025.
    n_features : int
    step_seconds : int
        The time between a host's rows.
    n_incidents : int
        Outages, slowdowns and leaks in turn, of an hour each, spread over the last tenth of the
        time and over the hosts.
    random_state : int or None

    Returns
    -------
    GeneratedFleet

    Examples
    --------
    >>> fleet = make_fleet(n_hosts=2, n_days=7)
    >>> fleet.X.shape, fleet.hosts[:2].tolist(), int(fleet.y.sum())
    ((4032, 4), ['web-1', 'web-2'], 36)
    """
    n_hosts, n_features = check_integer("n_hosts", n_hosts), check_integer("n_features", n_features)
    step = check_integer("step_seconds", step_seconds)
    n_steps = max(round(check_number("n_days", n_days, 0, open_low=True) * _DAY / step), 1)
    n_incidents = check_integer("n_incidents", n_incidents, 0, n_steps * n_hosts)
    require_memory(8.0 * n_steps * n_hosts * (n_features + 4), f"generating {n_days} days")
    rng = np.random.default_rng(check_seed(random_state))
    copy, kind = np.divmod(np.arange(n_features), len(_METRICS))
    names = [_METRICS[k][0] + (f"_{c + 1}" if c else "") for c, k in zip(copy, kind, strict=True)]
    idle, busy, noise = np.array([metric[1:] for metric in _METRICS])[kind].T

    seconds = np.arange(n_steps) * step
    load = 0.55 - 0.45 * np.cos(2 * np.pi * (seconds - 2 * _HOUR) / _DAY)
    load = np.where(seconds // _DAY % 7 >= 5, 0.1 + 0.6 * (load - 0.1), load)
    X = rng.standard_normal((n_steps, n_hosts, n_features))
    X *= noise
    X += 1
    for host, size in enumerate(np.geomspace(1, 0.25, n_hosts)):
        X[:, host] *= idle + np.outer(size * load, busy)

    y = np.zeros((n_steps, n_hosts), np.int64)
    for n in range(n_incidents):
        first = int(n_steps * (0.9 + 0.1 * (n + 0.5) / n_incidents))
        rows, host = slice(first, first + max(_HOUR // step, 1)), n % n_hosts
        X[rows, host] *= np.array(_INCIDENTS[n % len(_INCIDENTS)])[kind]
        y[rows, host] = 1
    hosts = np.array([f"web-{n + 1}" for n in range(n_hosts)], object)
    times = np.repeat(_START + seconds.astype("timedelta64[s]"), n_hosts)
    return GeneratedFleet(
        times, np.tile(hosts, n_steps), X.reshape(-1, n_features), y.ravel(), names
    )
