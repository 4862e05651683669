"""The ten labelled servers, with evenly spaced times."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from fastx8.monitor import alert_quality

_STEPS = {"smd": 60, "asd": 300}


class Server(NamedTuple):
    history: np.ndarray
    live: np.ndarray
    history_times: np.ndarray
    live_times: np.ndarray
    labels: np.ndarray
    causes: list  # of (first row, last row, metrics)


def read_servers(folder):
    servers = []
    for path in sorted(folder.glob("anomaly/*/*.causes.txt")):
        history, live, labels = (
            pd.read_csv(str(path).replace("causes.txt", f"{part}.csv.gz"), header=None).to_numpy()
            for part in ("train", "test", "test_label")
        )
        seconds = np.arange(len(history) + len(live)) * _STEPS[path.parent.name]
        times = np.split(np.datetime64("2025-01-06T00:00:00") + seconds, [len(history)])
        causes = []
        for line in path.read_text().split():
            rows, metrics = line.split(":")
            causes.append((*map(int, rows.split("-")), [int(m) - 1 for m in metrics.split(",")]))
        servers.append(Server(history, live, *times, labels.ravel() > 0, causes))
    return servers


def judge(servers, severities):
    """The quality of the alerts at severity 1 and above, and the mean average precision."""
    hosts = np.repeat(np.arange(len(servers)), [len(server.live) for server in servers])
    labels, times = (
        np.concatenate(x) for x in zip(*((s.labels, s.live_times) for s in servers), strict=True)
    )
    precisions = map(average_precision_score, (server.labels for server in servers), severities)
    return alert_quality(labels, np.concatenate(severities) >= 1, times, hosts), np.mean(
        [*precisions]
    )


def share_explained(servers, results):
    """Of the caught incidents, the share whose top reason is a labelled cause."""
    hits = []
    for server, seen in zip(servers, results, strict=True):
        times = server.live_times
        for first, last, metrics in server.causes:
            start, end = times[first] - 300, times[min(last, len(times) - 1)] + 1800
            found = [i for i in seen.incidents if i.start <= end and (i.end or end) >= start]
            if found:
                hits.append(max(found, key=lambda i: i.peak).reasons[0].metric in metrics)
    return np.mean(hits)
