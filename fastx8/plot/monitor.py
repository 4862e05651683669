"""Why a monitor raised its incidents."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from fastx8._base.checks import check_integer
from fastx8.monitor import Incident, Watched
from fastx8.plot._axes import as_label, axes_or_new

_BAND = 3  # standard deviations
_MOST_PANELS = 12


def incidents(
    seen: Watched, about: Incident | str | int | None = None, n: int = 3, ax: Axes | None = None
) -> Axes:
    """Draw one host's severity and the metrics most to blame, with their expected bands.

    Parameters
    ----------
    seen : Watched
        The result of `Monitor.watch` with `bands=True`.
    about : Incident or host, optional
        An incident is drawn with the hours around it, and a host over all its rows. By default,
        the host with the worst incident.
    n : int
        The most metrics to draw.
    ax : Axes, optional
        Its space is divided into panels, which are its `child_axes`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import fastx8 as fx
    >>> monitor = fx.Monitor().fit(fx.read_table("data/fleet_history.csv"))
    >>> seen = monitor.watch(fx.read_table("data/fleet_live.csv"), bands=True)
    >>> len(incidents(seen, "web-2").child_axes)
    4
    """
    if not isinstance(seen, Watched) or seen.bands is None:
        raise ValueError("the picture needs the result of monitor.watch(rows, bands=True)")
    bands, n = seen.bands, check_integer("n", n, high=_MOST_PANELS)
    host, rows = _rows_about(seen, about)
    own = [incident for incident in seen.incidents if str(incident.host) == str(host)]
    blame: defaultdict[Any, float] = defaultdict(float)
    for incident in [about] if isinstance(about, Incident) else own:
        for rank, reason in enumerate(incident.reasons):
            blame[reason.metric] += incident.peak / (rank + 1)
    ranked = sorted(range(len(bands.metrics)), key=lambda j: -blame[bands.metrics[j]])[:n]
    rates = {r.metric for incident in own for r in incident.reasons if r.kind == "rate"}

    ax, times = axes_or_new(ax), seen.times[rows]
    ax.set_axis_off()
    ax.set_title("Incidents" + ("" if host is None else f" of {as_label(host)}"), loc="left")
    height = 1 / (len(ranked) + 1)
    top = ax.inset_axes((0, 1 - 0.9 * height, 1, 0.9 * height))
    top.plot(times, seen.severity[rows], color="0.25", linewidth=0.7)
    top.axhline(1, color="tab:red", linewidth=0.8, linestyle="--")
    panels = {"severity": top}
    for place, j in enumerate(ranked, 2):
        panel = ax.inset_axes((0, 1 - place * height, 1, 0.9 * height), sharex=top)
        expected, width = bands.expected[rows, j], _BAND * bands.spread[rows, j]
        label = f"expected ± {_BAND} sd"
        panel.fill_between(times, expected - width, expected + width, alpha=0.3, lw=0, label=label)
        panel.plot(times, bands.observed[rows, j], color="0.15", linewidth=0.7, label="observed")
        metric = bands.metrics[j]
        name = metric if isinstance(metric, str) else f"column {metric}"
        panels[f"{name}/s" if metric in rates else f"{name} "] = panel
    for name, panel in panels.items():
        box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
        panel.text(0.005, 0.96, as_label(name), transform=panel.transAxes, va="top", bbox=box)
        panel.tick_params(labelbottom=False, labelsize=8)
        for incident in own:
            end = max(times[-1], incident.start) if incident.end is None else incident.end
            span = dates.date2num([incident.start, end])
            panel.axvspan(*span, color="tab:red", alpha=0.25, label="incident")
    if len(times) > 1:
        top.set_xlim(*dates.date2num(times[[0, -1]]))
    panel.tick_params(labelbottom=True)
    panel.xaxis.set_major_formatter(dates.ConciseDateFormatter(panel.xaxis.get_major_locator()))
    handles, labels = panel.get_legend_handles_labels()
    above: Any = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    ax.legend(handles[:3], labels[:3], ncols=3, frameon=False, fontsize=8, **above)
    return ax


def _rows_about(seen: Watched, about: Incident | str | int | None) -> tuple[Any, np.ndarray]:
    """A host, and its rows to draw, in time order."""
    hosts, is_drawn = seen.to_dict()["host"], ~seen.skipped
    if not is_drawn.any():
        raise ValueError("there are no new rows to draw")
    host = about.host if isinstance(about, Incident) else about
    if about is None:
        host = seen.hosts[np.nanargmax(seen.severity)]
    rows = np.flatnonzero(is_drawn & (hosts == ("" if host is None else str(host))))
    if not len(rows):
        raise ValueError(f"the host {host!r} has no rows here")
    rows = rows[np.argsort(seen.times[rows], kind="stable")]
    if isinstance(about, Incident):
        times = seen.times[rows]
        end = times[-1] if about.end is None else about.end
        first, last = np.searchsorted(times, np.array([about.start, end]))
        margin = max(last - first, 120)
        rows = rows[max(first - 2 * margin, 0) : last + margin]
    return host, rows
