"""Where labels come from, and which rows are learned from and which tuned on."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fastx8.cli.inputs import TableOptions
from fastx8.cli.output import note

if TYPE_CHECKING:
    from fastx8.inputs import Table


def _option(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="With labels")


@dataclass
class Tuning:
    validation: Annotated[Path | None, _option("Labelled rows to select and tune on.")] = None
    labels: Annotated[Path | None, _option("A label a line, for --validation or else DATA.")] = None
    anomaly_label: Annotated[int | None, _option("The label of an anomaly, if not 1.")] = None
    beta: Annotated[float, _option("Tune for F-beta: above 1 favours recall.")] = 1.0
    min_precision: Annotated[float | None, _option("Tune for recall at this precision.")] = None

    def read(self, data: Path, reading: TableOptions) -> tuple["Table", "Table | None"]:
        """DATA and any validation rows, each with its labels, if any, as a mask of anomalies."""
        from fastx8.io import MissingColumnError

        if self.validation is None:
            train = self._masked(reading.read(data), self.labels)
            if reading.variable is None and data.suffix.lower() == ".mat":
                with suppress(MissingColumnError):  # the course's files hold both sets
                    return train, self._masked(reading.read(data, variable="Xval"), required=True)
            return train, None
        try:
            train = reading.read(data)
        except MissingColumnError:  # --label need only be in the validation file
            if not data.exists() or data.is_fifo():  # a pipe can be read only once
                raise
            train = reading.read(data, label=None)
        held = reading.read_matching(self.validation, train.feature_names)
        return self._masked(train), self._masked(held, self.labels, required=True)

    def _masked(
        self, table: "Table", labels_file: Path | None = None, required: bool = False
    ) -> "Table":
        from fastx8.anomaly import anomaly_mask
        from fastx8.io import read_labels

        labels, name = table.labels, "the label column"
        if labels_file is not None:
            labels, name = read_labels(labels_file), str(labels_file)
        if labels is None and required:
            raise ValueError("the validation rows have no labels; pass --label or --labels")
        if labels is None:
            return table
        return replace(table, labels=anomaly_mask(name, labels, len(table), self.anomaly_label))


def halves(table: "Table", seed: int) -> tuple["Table", "Table | None"]:
    """Half of the rows to learn from, and half to tune on: the later, if they have times."""
    import numpy as np

    labels, times = table.labels, table.times
    if labels is None or not labels.any():
        note("The labels mark no anomaly, so --contamination sets the threshold.")
        return table, None
    is_held = np.zeros(len(table), bool)
    if times is not None:
        # A threshold must hold on rows that come after those learned from, as new ones will.
        is_held = times > np.sort(times)[(np.count_nonzero(times == times) - 1) // 2]
    if not (is_held & ~labels).any() or (is_held | labels).all():
        shuffled = np.random.default_rng(seed).permutation(len(table))
        is_held = np.zeros(len(table), bool)
        is_held[shuffled[np.argsort(~labels[shuffled], kind="stable")][::2]] = True
    elif not labels[is_held].any():
        is_held |= labels
    return table[~is_held], table[is_held]
