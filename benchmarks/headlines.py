"""The few tables that people read, drawn from the full results."""

from typing import NamedTuple

from benchmarks.wording import duration, number, table


class Headline(NamedTuple):
    """Results with `part` in their test's name, whose end is `$`. `metric` is their accuracy."""

    title: str
    part: str
    metric: str = ""


class Entry(NamedTuple):
    """One method on one set. A peer may have only a time, or only an accuracy."""

    name: str
    seconds: float | None
    accuracy: float | None


LISTS = Headline("Top-N lists: fit and list", "test_lists.py::test_accuracy", "NDCG@")
RATINGS = Headline("Predicted ratings: fit", "test_training.py::test_default_solver[", "test RMSE")
DETECTOR = Headline(
    "Anomalies with no labels", "test_detector.py::test_adbench_with_no_labels", "average precision"
)
MONITOR = Headline("Alerts on real servers", "test_monitor.py::test_servers", "event F1")
JOBS = {"lists": LISTS, "ratings": RATINGS, "detector": DETECTOR, "monitor": MONITOR}
README = [
    MONITOR,
    Headline("`select_detector(X)`", f"{DETECTOR.part}[`select_detector", DETECTOR.metric),
    Headline("`GaussianDetector()`", f"{DETECTOR.part}[`GaussianDetector", DETECTOR.metric),
    LISTS,
    RATINGS,
]
SPEED = [
    Headline("`log_density`", "test_anomaly_textbook.py::test_log_density["),
    Headline("`estimate_gaussian`", "test_anomaly_textbook.py::test_estimate_gaussian"),
    Headline("Full covariance: fit; score", "test_detector.py::test_full_"),
    Headline("Mixtures: fit; score", "test_detector.py::test_mixture_"),
    Headline("The default detector: fit", "test_detector.py::test_default_fit"),
    Headline("The default detector: score skewed columns", "test_detector.py::test_scoring_skewed"),
    Headline("The monitor: a month of 100 hosts", "test_monitor.py::test_replay_a_month"),
    Headline("The monitor: one row for each of 10,000 hosts", "test_monitor.py::test_one_new_row"),
    Headline("The textbook's gradient", "test_gradient.py::"),
    Headline("`sgd` and `als` on 10M ratings", "test_training.py::test_ten_million"),
    Headline("Top 10 for all users, on the same factors", "::test_everyone_by_rating"),
    Headline("Top 10 for all users, default ranking", "test_recommending.py::test_everyone$"),
    Headline("One user's list", "test_recommending.py::test_one_user"),
    Headline("`read_ratings`, 1,000 to 10M rows", "test_files.py::test_read_ratings"),
    Headline("`read_table`, 100 to 2M rows", "test_files.py::test_read_table"),
]


def entries(row, metric):
    """fastx8 and then each peer. A peer's figures are named `× PEER` and `METRIC of PEER`."""
    figures = {figure["name"]: figure for figure in row["figures"]}
    name = next((name for name in figures if metric and name.startswith(metric)), None)
    times = {n.removeprefix("× "): f["peer_seconds"] for n, f in figures.items() if n[0] == "×"}
    prefix = f"{name} of "
    scores = {
        n.removeprefix(prefix): f["value"] for n, f in figures.items() if n.startswith(prefix)
    }
    ours = Entry("fastx8", row["seconds"], figures[name]["value"] if name else None)
    peers = [Entry(peer, times.get(peer), scores.get(peer)) for peer in times | scores]
    return name, ours, peers


def rows_of(results, headline):
    return [row for test, row in results.items() if headline.part in f"{test}$"]


def most_accurate(peers, metric):
    best = min if "RMSE" in metric else max
    return best((p for p in peers if p.accuracy is not None), key=lambda peer: peer.accuracy)


def fastest(peers):
    return min((p for p in peers if p.seconds is not None), key=lambda peer: peer.seconds)


def by_set(results, job):
    """A row for each set: fastx8, the most accurate peer, and the fastest one."""

    def spelled(entry):
        parts = [number(entry.accuracy)] if entry.accuracy is not None else []
        return " in ".join(parts + ([duration(entry.seconds)] if entry.seconds else []))

    lines = []
    for row in rows_of(results, JOBS[job]):
        metric, ours, peers = entries(row, JOBS[job].metric)
        rivals = most_accurate(peers, metric), fastest(peers)
        cells = (f"{peer.name}: {spelled(peer)}" for peer in rivals)
        lines.append([row["work"], metric, f"**{spelled(ours)}**", *cells])
    return table(["Work", "Measure", "fastx8", "Most accurate peer", "Fastest peer"], lines)


def span(values, spell):
    return " to ".join(dict.fromkeys(map(spell, (min(values), max(values)))))


def times(ratio):
    return f"{number(float(f'{ratio:.2g}'))}×"


def ranges(results, headlines):
    """A row for each kind of work, with the worst and the best of its cases."""
    lines = []
    for headline in headlines:
        cases = [entries(row, headline.metric) for row in rows_of(results, headline)]
        speed_ups = [fastest(peers).seconds / ours.seconds for _, ours, peers in cases]
        line = [headline.title, str(len(cases)), span(speed_ups, times)]
        if headline.metric:
            gains, speed_ups = [], []
            for metric, ours, peers in cases:
                gains.append(ours.accuracy / most_accurate(peers, metric).accuracy - 1)
                timed = most_accurate([peer for peer in peers if peer.seconds], metric)
                speed_ups.append(timed.seconds / ours.seconds)
            gain = f"{headline.metric.rstrip('@')} {span(gains, '{:+.1%}'.format)}"
            line[2:2] = [gain, span(speed_ups, times)]
        lines.append(line)
    header = ["Work", "Cases", "Speed-up over the fastest peer"]
    if headlines[0].metric:
        header[2:2] = ["Against the best peer", "Speed-up over the most accurate model"]
    return table(header, lines)
