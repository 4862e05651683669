"""Merge runs into results.json, and write every table and chart of figures from that.

python -m benchmarks.report [RUN.json ...]
"""

import ast
import json
import subprocess
import sys
from itertools import groupby
from pathlib import Path

from benchmarks import headlines
from benchmarks.charts import draw_charts
from benchmarks.wording import describe, duration, is_miss, table

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks" / "results.json"
GRID = ROOT / "benchmarks" / "results.md"
PAGE = ROOT / "docs" / "benchmarks.md"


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


def is_speed_up(figure):
    return "peer_seconds" in figure or "by_size" in figure


def section(file, rows):
    """One benchmark file's table. Its docstring starts with the heading."""
    docstring = ast.get_docstring(ast.parse((ROOT / file).read_text(encoding="utf-8")))
    title = (docstring or file).partition("\n")[0].removesuffix(".")
    machines = "; ".join(sorted({row["machine"] for row in rows}))

    def cells(row):
        peers = [describe(figure) for figure in row["figures"] if is_speed_up(figure)]
        others = [describe(figure) for figure in row["figures"] if not is_speed_up(figure)]
        return row["work"], duration(row["seconds"]), "<br>".join(peers), "<br>".join(others)

    header = ["Work", "fastx8", "Speed-up over peers", "Other figures"]
    return f"\n## {title}\n\n`{file}` on {machines}.\n\n" + table(header, map(cells, rows))


def grid(results):
    by_file = groupby(results, key=lambda test: test.partition("::")[0])
    sections = (section(file, [results[test] for test in tests]) for file, tests in by_file)
    intro = "`make bench` writes this file. [Benchmarks](../docs/benchmarks.md) has the method."
    return f"# All benchmark results\n\n{intro}\n" + "".join(sections)


def misses(results):
    rows = [
        (row["work"], "<br>".join(map(describe, missed)))
        for row in results.values()
        if (missed := list(filter(is_miss, row["figures"])))
    ]
    return table(["Work", "Figure and target"], rows)


def fill(page, name, content):
    """Replace what stands between a page's two comments of that name."""
    start, end = f"<!-- {name}: written by benchmarks/report.py -->\n", f"<!-- end of {name} -->"
    above, rest = page.read_text(encoding="utf-8").split(start)
    page.write_text(f"{above}{start}\n{content}\n{rest[rest.index(end) :]}", encoding="utf-8")


def main(runs):
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for run in runs:
        results |= rows_of(json.loads(Path(run).read_text()))
    results = {test: results[test] for test in current_tests() if test in results}
    rows = (f"{json.dumps(test)}: {json.dumps(row)}" for test, row in results.items())
    RESULTS.write_text("{\n" + ",\n".join(rows) + "\n}\n")
    GRID.write_text(grid(results), encoding="utf-8")
    for job in headlines.JOBS:
        fill(PAGE, job, headlines.by_set(results, job))
    fill(PAGE, "speed", headlines.ranges(results, headlines.SPEED))
    fill(PAGE, "misses", misses(results))
    fill(ROOT / "README.md", "headlines", headlines.ranges(results, headlines.README))
    draw_charts(results, PAGE.parent)


if __name__ == "__main__":
    main(sys.argv[1:])
