"""`fastx8 anomaly fit` and `fastx8 anomaly score`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fastx8 as fx
from fastx8.cli import on_cluster
from fastx8.cli.inputs import (
    ModelFile,
    ModelOut,
    Scheduler,
    Seed,
    TableOptions,
    Threads,
    load_model,
)
from fastx8.cli.labels import Tuning, halves
from fastx8.cli.output import Destination, new_axes, note, save_plot, say, show_table, working

if TYPE_CHECKING:
    import numpy as np

    from fastx8.anomaly import GaussianDetector
    from fastx8.inputs import Table

_ROWS_PER_BATCH = 100_000
_KINDS_SHOWN = 5

Metrics = Annotated[Path, typer.Argument(help="A table of metrics.", metavar="DATA")]


@dataclass
class DetectorOptions:
    covariance: Annotated[
        str | None, typer.Option(metavar="diag|full", help="Fit this kind; do not select one.")
    ] = None
    components: Annotated[
        int | None, typer.Option(min=1, help="Fit a mixture of this many Gaussians.")
    ] = None
    marginals: Annotated[
        str | None,
        typer.Option(metavar="auto|gaussian", help="gaussian takes every metric as it is."),
    ] = None
    contamination: Annotated[
        float | None,
        typer.Option(help="The share of normal rows to flag (0.01); labels are not tuned to."),
    ] = None
    trim: Annotated[float, typer.Option(help="The share of rows that may be old incidents.")] = 0.0
    seed: Seed = 0
    threads: Threads = None

    def settings(self) -> dict[str, Any]:
        """The arguments that `select_detector` and `GaussianDetector` share."""
        settings = {"trim": self.trim, "random_state": self.seed, "n_threads": self.threads}
        return settings | _given(contamination=self.contamination)

    def detector(self) -> "GaussianDetector | None":
        """The kind that the options fix, or None if it is to be selected."""
        kind = _given(
            covariance=self.covariance, n_components=self.components, marginals=self.marginals
        )
        return fx.GaussianDetector(**kind, **self.settings()) if kind else None


def _given(**options: object) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def fit(
    data: Metrics,
    out: ModelOut,
    kind: DetectorOptions,
    tuning: Tuning,
    reading: TableOptions,
    plot: Annotated[Path | None, typer.Option(help="Draw where the threshold falls.")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Learn what is normal, with the kind of detector that suits the data. Labels also tune it."""
    if scheduler is not None:
        if plot or tuning != Tuning():
            raise typer.BadParameter("--scheduler takes no --plot and no options for labels")
        found = on_cluster.fit_detector(scheduler, kind.detector(), kind.settings(), data, reading)
        _save(found, out)
        return
    if kind.contamination is not None and tuning.validation is not None:
        raise typer.BadParameter("--contamination and --validation each set the threshold")

    train, held = tuning.read(data, reading)
    if kind.contamination is not None:
        held = None
    elif held is None and train.labels is not None:
        train, held = halves(train, kind.seed)
    if train.labels is not None:
        train = train[~train.labels]
    with working("Fitting"):
        detector = _fitted(kind, tuning, train, held)
    note(f"Learned {detector.n_features_in_:,} metrics from {len(train):,} rows.")
    _save(detector, out)

    if plot is not None and held is not None and held.labels is not None:
        curve = fx.threshold_curve(held.labels, detector.score_samples(held))
        save_plot(fx.plot.threshold_curve(curve, detector.threshold_, ax=new_axes()), plot)
    elif plot is not None:
        save_plot(fx.plot.scores(detector, train, ax=new_axes()), plot)


def _fitted(
    kind: DetectorOptions, tuning: Tuning, train: "Table", held: "Table | None"
) -> "GaussianDetector":
    goal: dict[str, Any] = {"beta": tuning.beta, "min_precision": tuning.min_precision}
    detector = kind.detector()
    if held is None or held.labels is None:
        if tuning.beta != 1 or tuning.min_precision is not None:
            raise ValueError("--beta and --min-precision need labelled anomalies to tune on")
        return detector.fit(train) if detector else fx.select_detector(train, **kind.settings())
    note(f"Tuning on {len(held):,} other rows, of which {held.labels.sum():,} are anomalies.")
    if detector is None:
        return fx.select_detector(train, held, held.labels, **goal, **kind.settings())
    return detector.fit(train).tune(held, held.labels, **goal)


def _save(detector: "GaussianDetector", out: Path) -> None:
    detector.save(out)
    if detector.categories_:
        note(f"Scored as categories: {', '.join(detector.categories_)}.")
    for name, reason in detector.left_out_.items():
        note(f"Not scored: {name}, as {reason}.")
    if tried := detector.comparison_:
        say(f"The best of {len(tried)} kinds tried:")
        show_table({name: [row[name] for row in tried[:_KINDS_SHOWN]] for name in tried[0]})
    say(f"Saved {detector!r} to {out}.")
    say(f"It flags rows with a log density below {detector.threshold_:.6g}.")
    if best := detector.tuning_:
        say(
            f"On the rows that it was tuned to: F1 {best.f1:.3f}, "
            f"precision {best.precision:.3f}, recall {best.recall:.3f}."
        )


def score(
    model: ModelFile,
    data: Metrics,
    destination: Destination,
    reading: TableOptions,
    flagged: Annotated[bool, typer.Option("--flagged", help="List only the anomalies.")] = False,
    threshold: Annotated[
        float | None, typer.Option(help="Flag log densities below this, not the model's own.")
    ] = None,
    reasons: Annotated[int, typer.Option(min=1, help="The most metrics to blame in a row.")] = 3,
    plot: Annotated[Path | None, typer.Option(help="Draw the scores in row order.")] = None,
) -> None:
    """Give each row a flag, a score and a severity, and each anomaly its reasons."""
    detector = load_model(model, "GaussianDetector")
    if threshold is not None:
        detector.set_threshold(threshold)
    names = getattr(detector, "feature_names_in_", None)
    table = reading.read_matching(data, names, label=False)
    scores = detector.score_samples(table)
    flags = scores < detector.threshold_
    destination.write(_batches(detector, table, scores, flagged, reasons))
    note(f"Flagged {flags.sum():,} of {len(table):,} rows.")
    if plot is not None:
        save_plot(fx.plot.scores(detector, table, ax=new_axes()), plot)


def _batches(
    detector: "GaussianDetector",
    table: "Table",
    scores: "np.ndarray",
    only_flagged: bool,
    n_reasons: int,
) -> Iterator[dict[str, Any]]:
    import numpy as np

    flags = scores < detector.threshold_
    severities = detector.severity(table)
    listed_rows = np.flatnonzero(flags) if only_flagged else np.arange(len(flags))
    for start in range(0, max(len(listed_rows), 1), _ROWS_PER_BATCH):
        rows = listed_rows[start : start + _ROWS_PER_BATCH]
        why = np.full(len(rows), "", object)
        if flags[rows].any():
            why[flags[rows]] = detector.explain(table[rows[flags[rows]]], n_reasons).reasons()
        found = {"anomaly": flags[rows], "score": scores[rows], "reasons": why}
        found["severity"] = severities[rows].round(2)
        carried = {
            f"input_{name}" if name.lower() in ("row", *found) else name: cells[rows]
            for name, cells in table.carried.items()
        }
        yield {"row": rows + 1, **carried, **found}
