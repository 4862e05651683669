"""A chart of accuracy against time for each job, with a panel for each set."""

import math
import textwrap

from matplotlib.figure import Figure

from benchmarks.headlines import JOBS, entries, rows_of

_MARKERS = "osD^vP<>"


def draw_charts(results, folder):
    for job, headline in JOBS.items():
        rows = rows_of(results, headline)
        n_columns = min(len(rows), 4)
        n_rows = math.ceil(len(rows) / n_columns)
        size = max(3 * n_columns, 6), 2.6 * n_rows + 0.6
        figure, styles, handles = Figure(size, layout="constrained"), {"fastx8": 0}, {}
        for place, row in enumerate(rows, 1):
            metric, ours, peers = entries(row, headline.metric)
            ax = figure.add_subplot(n_rows, n_columns, place, xscale="log")
            for entry in (ours, *peers):
                if entry.seconds is not None and entry.accuracy is not None:
                    style = styles.setdefault(entry.name, len(styles))
                    look = {
                        "marker": _MARKERS[style],
                        "color": f"C{style}",
                        "s": 70 if entry is ours else 35,
                    }
                    handles[entry.name] = ax.scatter(entry.seconds, entry.accuracy, **look)
            ax.set_title(textwrap.fill(row["work"].replace("`", ""), 36), fontsize=9)
            ax.set(xlabel="seconds", ylabel=metric)
            ax.margins(0.15)
            low, high = map(math.log10, ax.get_xlim())
            ax.set_xlim(10 ** math.floor(low), 10 ** math.ceil(high))
            ax.xaxis.set_major_formatter("{x:g}")
            ax.tick_params(which="minor", labelbottom=False)
            ax.grid(alpha=0.3)
            if "RMSE" in metric:  # so that better is up in every chart
                ax.invert_yaxis()
        names = [name.replace("`", "") for name in handles]
        figure.legend(handles.values(), names, loc="outside lower center", ncols=n_columns + 2)
        figure.savefig(folder / f"benchmarks-{job}.png", dpi=90)
