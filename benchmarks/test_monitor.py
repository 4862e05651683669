"""The monitor: alerts on labelled servers, a long replay, and one tick of a large fleet."""

import gc
import time
from itertools import cycle, product

import numpy as np
import pandas as pd
from river import anomaly
from sklearn.ensemble import IsolationForest

import fastx8 as fx
from fastx8.monitor import alert_quality
from tests.monitor.real_servers import judge, read_servers, share_explained

RIVER, ROLLING = "river's Half-Space Trees", "pandas' rolling z-score"


def forest_scores(X, n_history, step):
    return -IsolationForest(random_state=0).fit(X[:n_history]).score_samples(X)


def rolling_scores(X, n_history, step):
    """Each row against the day before it."""
    frame = pd.DataFrame(X)
    window = frame.shift().rolling(86400 // step, min_periods=30)
    return (
        ((frame - window.mean()) / (window.std() + 1e-3)).pow(2).mean(axis=1).fillna(0).to_numpy()
    )


def score_and_learn(model, row):
    score = model.score_one(row)
    model.learn_one(row)
    return score


def river_scores(X, n_history, step):
    model = anomaly.HalfSpaceTrees(seed=0)  # the servers' metrics are from 0 to 1, as it needs
    return np.array([score_and_learn(model, dict(enumerate(row))) for row in X.tolist()])


def severity_of(scores_of, server):
    """A peer's scores, over the lowest threshold at which the history gave half an alert a day."""
    n, step = len(server.history), int(np.diff(server.live_times[:2])[0].astype(int))
    scores = scores_of(np.vstack([server.history, server.live]), n, step)
    for threshold in np.quantile(scores[:n], 1 - np.geomspace(1e-4, 0.2, 200)):
        rows = np.flatnonzero(scores[:n] >= threshold)
        if 1 + (np.diff(rows) * step > 1800).sum() > 0.5 * n * step / 86400:
            break
    return scores[n:] / threshold


def test_servers(case, data_dir, small):
    servers = read_servers(data_dir)[: 1 if small else None]

    def watch_all():
        return [
            fx.Monitor().fit(s.history, times=s.history_times).watch(s.live, times=s.live_times)
            for s in servers
        ]

    results = case.time("Fit and watch ten labelled servers", watch_all)
    quality, precision = judge(servers, [seen.severity for seen in results])
    assert quality.n_caught > 0
    case.figure("event F1", quality.f1, at_least=0.58)
    case.figure("average precision", precision, at_least=0.44)
    case.figure("false alerts a host-day", quality.false_per_day, at_most=0.5)
    case.figure("normal rows in alert, %", 100 * quality.normal_in_alert, at_most=0.5)
    case.figure("top reason is a cause, %", 100 * share_explained(servers, results), at_least=80)
    peers = {"Isolation Forest": forest_scores, ROLLING: rolling_scores, RIVER: river_scores}
    for name, scores_of in peers.items():
        start = time.perf_counter()
        severities = [severity_of(scores_of, server) for server in servers]
        case.ratio(name, time.perf_counter() - start)
        theirs, their_precision = judge(servers, severities)
        case.figure(f"event F1 of {name}", theirs.f1, at_most=quality.f1)
        case.figure(f"average precision of {name}", their_precision, at_most=precision)


def river_seconds_a_row(X, n_models=1):
    """Past the first window, in which it scores nothing. The rows go to the models in turn."""
    rows = [dict(enumerate(row)) for row in ((X - X.min(0)) / np.ptp(X, axis=0)).tolist()]
    models = [anomaly.HalfSpaceTrees(seed=0) for _ in range(n_models)]
    for model, row in product(models, rows[:250]):
        model.learn_one(row)
    gc.collect()
    start = time.perf_counter()
    scores = [score_and_learn(model, row) for model, row in zip(cycle(models), rows[250:])]
    assert max(scores) > 0
    return (time.perf_counter() - start) / len(scores)


def test_replay_a_month(case, small):
    n_hosts, n_days = (4, 6) if small else (100, 30)
    fleet = fx.datasets.make_fleet(n_hosts, n_days + 2, 38, 60, n_incidents=n_hosts)
    frame, cut = fleet.to_pandas(), 2 * 1440 * n_hosts
    history, live = frame[:cut], frame[cut:]
    fx.Monitor().fit(history).watch(live[:cut])
    work = f"Replay {n_days} days of {n_hosts} hosts × 38 metrics, a row a minute, from pandas"
    seen = case.once(work, lambda: fx.Monitor().fit(history).watch(live))
    quality = alert_quality(fleet.y[cut:], seen.alerting, fleet.times[cut:], fleet.hosts[cut:])
    assert quality.n_caught >= 0.9 * n_hosts

    start, scores = time.perf_counter(), np.empty(len(frame))
    for _, own in frame.groupby("host")[fleet.feature_names]:
        scores[own.index] = rolling_scores(own.to_numpy(), 0, 60)
    case.ratio(ROLLING, time.perf_counter() - start, floor=5)
    assert scores[fleet.y == 1].mean() > scores[fleet.y == 0].mean()
    case.ratio(RIVER, len(frame) * river_seconds_a_row(fleet.X[::n_hosts][:3000]), floor=100)


def test_one_new_row_for_each_host(case, small, tmp_path):
    n_hosts = 50 if small else 10_000
    history = fx.datasets.make_fleet(n_hosts, 1, 20, 300, n_incidents=0).to_pandas()
    monitor = fx.Monitor().fit(history)
    # The first hour comes again a day later. Each tick ends a slot, and one also ends an hour.
    hour = history[: 13 * n_hosts]
    hour = hour.assign(timestamp=hour.timestamp + pd.Timedelta(days=1))
    first, *ticks = (tick.copy() for _, tick in hour.groupby("timestamp"))
    ticks[-1].loc[ticks[-1].index[0], "cpu_percent"] = 500
    monitor.watch(first)
    work = f"Twelve ticks, each a row for {n_hosts:,} hosts × 20 metrics, from pandas"
    seen = case.once(work, lambda: [monitor.watch(tick) for tick in ticks])
    assert seen[-1].alerting[0]
    assert 0 < seen[-1].alerting.mean() < 0.1
    X = fx.datasets.make_fleet(1, 2, 20, 60).X
    # Each host needs its own model. 10,000 of river's take too much memory, so 200 stand for them.
    n_rows = len(ticks) * n_hosts
    case.ratio(RIVER, n_rows * river_seconds_a_row(X, min(n_hosts, 200)), floor=20)
    case.figure("speed-up if one model served all", n_rows * river_seconds_a_row(X) / case.seconds)
    monitor.save(tmp_path / "m.fx8")
    case.figure("KB a host", (tmp_path / "m.fx8").stat().st_size / n_hosts / 1000, at_most=100)
