"""Merge a run into results.json, and write the docs' tables of figures from that.

python -m benchmarks.report [RUN.json]
"""

import ast
import json
import subprocess
import sys
from itertools import groupby
from pathlib import Path

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks" / "results.json"
PAGE = ROOT / "docs" / "benchmarks.md"
MARKER = "<!-- benchmarks/report.py writes everything below this line. -->\n"
README = ROOT / "README.md"
README_MARKERS = "<!-- benchmarks/report.py writes from here -->\n", "<!-- to here. -->"
HEADLINES = (
    "test_anomaly_textbook.py::test_log_density[2000000-11-",
    "test_detector.py::test_full_scoring[2000000-11]",
    "test_detector.py::test_select_detector",
    "test_gradient.py::test_gradient_steps",
    "test_training.py::test_default_solver[ex8 movies]",
    "test_training.py::test_ten_million[sgd-",
    "test_recommending.py::test_everyone",
)


def rows_of(run):
    """What the tables need of a pytest-benchmark run, by test."""
    info = run["machine_info"]
    machine = f"{info['cpu']['brand_raw']}, {info['cpu']['count']} cores"
    return {
        test["fullname"]: {
            "work": test["extra_info"]["work"],
            "seconds": test["stats"]["min"],
            "figures": [
                {key: value for key, value in figure.items() if value is not None}
                for figure in test["extra_info"]["figures"]
            ],
            "machine": f"{machine}, Python {info['python_version']}",
        }
        for test in run["benchmarks"]
    }


def current_tests():
    command = [sys.executable, "-m", "pytest", "benchmarks", "--collect-only", "-q"]
    listing = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True)
    return [line for line in listing.stdout.splitlines() if "::" in line]


def number(value):
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def duration(seconds):
    units = (("s", 1), ("ms", 1e-3), ("µs", 1e-6))
    unit, scale = next((pair for pair in units if seconds >= pair[1]), units[-1])
    return f"{number(float(f'{seconds / scale:.3g}'))} {unit}"


def describe(figure, targets=True):
    value, name = figure["value"], figure["name"]
    if "by_size" in figure:
        ratios = " / ".join(f"{ratio:.3g}" for ratio in figure["by_size"])
        return f"{name}: {ratios}" + " (**loses**)" * (value < figure["at_least"])
    if "peer_seconds" in figure:
        ratio = number(float(f"{value:.3g}"))
        text = f"**{ratio}×** {name.removeprefix('× ')}: {duration(figure['peer_seconds'])}"
    else:
        text = f"{name}: {number(value)}"
    low, high = figure.get("at_least"), figure.get("at_most")
    if targets and low is not None:
        text += f" ({'at least' if value >= low else '**misses**'} {number(low)})"
    if targets and high is not None:
        text += f" ({'at most' if value <= high else '**exceeds**'} {number(high)})"
    return text


def is_speed_up(figure):
    return "peer_seconds" in figure or "by_size" in figure


def section(file, title, rows):
    machines = "; ".join(sorted({row["machine"] for row in rows}))
    lines = [f"## {title}", "", f"`{file}` on {machines}.", ""]
    lines += ["| Work | fastx8 | Speed-up over peers | Other figures |", "|---|--:|---|---|"]
    for row in rows:
        peers, others = (
            "<br>".join(describe(f) for f in row["figures"] if is_speed_up(f) == is_peer)
            for is_peer in (True, False)
        )
        cells = row["work"], duration(row["seconds"]), peers, others
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n" + "\n".join(lines) + "\n"


def title_of(file):
    """A benchmark file's docstring starts with its heading."""
    docstring = ast.get_docstring(ast.parse((ROOT / file).read_text(encoding="utf-8")))
    return (docstring or file).partition("\n")[0].removesuffix(".")


def tables(results):
    by_file = groupby(results, key=lambda test: test.partition("::")[0])
    return "".join(
        section(file, title_of(file), [results[test] for test in tests]) for file, tests in by_file
    )


def headlines(results):
    """A few rows, each with its fastest peer and the first figure that has a target."""
    rows = [row for part in HEADLINES for test, row in results.items() if part in test]
    if not rows:
        return ""
    lines = ["", "| Work | fastx8 | Speed-up over the fastest peer | Result |", "|---|--:|---|---|"]
    for row in rows:
        peers = [figure for figure in row["figures"] if "peer_seconds" in figure]
        bounded = [f for f in row["figures"] if f not in peers and {"at_least", "at_most"} & {*f}]
        shown = sorted(peers, key=lambda figure: figure["value"])[:1], bounded[:1]
        cells = ("".join(describe(figure, targets=False) for figure in part) for part in shown)
        lines.append(f"| {row['work']} | {duration(row['seconds'])} | {' | '.join(cells)} |")
    return "\n".join([*lines, "", f"Measured by `make bench` on {rows[0]['machine']}.", "", ""])


def main(runs):
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for run in runs:
        results |= rows_of(json.loads(Path(run).read_text()))
    results = {test: results[test] for test in current_tests() if test in results}
    rows = (f"{json.dumps(test)}: {json.dumps(row)}" for test, row in results.items())
    RESULTS.write_text("{\n" + ",\n".join(rows) + "\n}\n")
    method = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    PAGE.write_text(method + MARKER + tables(results), encoding="utf-8")
    start, end = README_MARKERS
    above, _, rest = README.read_text(encoding="utf-8").partition(start)
    README.write_text(
        above + start + headlines(results) + rest[rest.index(end) :], encoding="utf-8"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
