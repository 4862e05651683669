"""`fastx8 anomaly fit` and `fastx8 anomaly score`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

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

_ROWS_PER_BATCH = 100_000
_KINDS_SHOWN = 5

Metrics = Annotated[Path, typer.Argument(help="A table of metrics.", metavar="DATA")]


@dataclass
class Kind:
    covariance: Annotated[
        str | None, typer.Option(metavar="diag|full", help="Fit this kind; do not select one.")
    ] = None
    components: Annotated[
        int | None, typer.Option(min=1, help="Fit a mixture of this many Gaussians.")
    ] = None
    contamination: Annotated[
        float | None,
        typer.Option(help="The share of rows to flag (0.01); labels are not tuned to."),
    ] = None
    trim: Annotated[float, typer.Option(help="The share of rows that may be old incidents.")] = 0.0
    seed: Seed = 0
    threads: Threads = None

    def settings(self) -> dict[str, Any]:
        return {"trim": self.trim, "random_state": self.seed, "n_threads": self.threads}

    def detector(self) -> Any:
        given: dict[str, Any] = {
            "covariance": self.covariance,
            "n_components": self.components,
            "contamination": self.contamination,
        }
        chosen = {name: value for name, value in given.items() if value is not None}
        return fx.GaussianDetector(**self.settings() | chosen)


def fit(
    data: Metrics,
    out: ModelOut,
    kind: Kind,
    tuning: Tuning,
    reading: TableOptions,
    plot: Annotated[Path | None, typer.Option(help="Draw where the threshold falls.")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Learn what is normal. With labels, also select the best kind of detector and tune it."""
    if scheduler is not None:
        if plot or tuning != Tuning():
            raise typer.BadParameter("--scheduler takes no --plot and no options for labels")
        tune = kind.contamination is None
        _save(on_cluster.fit_detector(scheduler, kind.detector(), data, reading, tune), out)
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
    note(f"Learning {train.X.shape[1]:,} metrics from {len(train):,} rows.")
    if train.carried:
        note(f"Not scored: {', '.join(train.carried)}.")
    with working("Fitting"):
        detector = _fitted(kind, tuning, train, held)
    _save(detector, out)

    if plot is not None and held is not None:
        curve = fx.threshold_curve(held.labels, detector.score_samples(held))
        save_plot(fx.plot.threshold_curve(curve, detector.threshold_, ax=new_axes()), plot)
    elif plot is not None:
        save_plot(fx.plot.scores(detector, train, ax=new_axes()), plot)


def _fitted(kind: Kind, tuning: Tuning, train: Any, held: Any) -> Any:
    goal: dict[str, Any] = {"beta": tuning.beta, "min_precision": tuning.min_precision}
    if held is None:
        if tuning.beta != 1 or tuning.min_precision is not None:
            raise ValueError("--beta and --min-precision need labelled anomalies to tune on")
        return kind.detector().fit(train)
    note(f"Tuning on {len(held):,} other rows, of which {held.labels.sum():,} are anomalies.")
    if kind.covariance is None and kind.components is None:
        return fx.select_detector(train, held, held.labels, **goal, **kind.settings())
    return kind.detector().fit(train).tune(held, held.labels, **goal)


def _save(detector: Any, out: Path) -> None:
    detector.save(out)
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
    """Give each row a flag and a score, and each anomaly its reasons."""
    detector = load_model(model, "GaussianDetector")
    if threshold is not None:
        detector.set_threshold(threshold)
    names = getattr(detector, "feature_names_in_", None)
    table = reading.read_matching(data, names, label=False)
    scores = detector.score_samples(table)
    flags = scores < detector.threshold_
    destination.write(_batches(detector, table, scores, flags, flagged, reasons))
    note(f"Flagged {flags.sum():,} of {len(table):,} rows.")
    if plot is not None:
        save_plot(fx.plot.scores(detector, table, ax=new_axes()), plot)


def _batches(
    detector: Any, table: Any, scores: Any, flags: Any, only_flagged: bool, n_reasons: int
) -> Iterator[dict[str, Any]]:
    import numpy as np

    listed_rows = np.flatnonzero(flags | (not only_flagged))
    for start in range(0, max(len(listed_rows), 1), _ROWS_PER_BATCH):
        rows = listed_rows[start : start + _ROWS_PER_BATCH]
        why = np.full(len(rows), "", object)
        if flags[rows].any():
            why[flags[rows]] = detector.explain(table[rows[flags[rows]]], n_reasons).reasons()
        found = {"anomaly": flags[rows], "score": scores[rows], "reasons": why}
        carried = {
            f"input_{name}" if name.lower() in ("row", *found) else name: cells[rows]
            for name, cells in table.carried.items()
        }
        yield {"row": rows + 1, **carried, **found}
