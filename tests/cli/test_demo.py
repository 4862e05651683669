import re
from pathlib import Path

import pytest

PLOTS = {f"{name}.png" for name in ("scatter", "contours", "anomalies", "elbow", "ratings", "cost")}


def top_tens(out):
    movies = [
        int(movie) for movie in re.findall(r"^ +\d+ +(\d+)  \S.*\d\.\d{3} +\d+ *$", out, re.M)
    ]
    assert len(movies) == 20
    return set(movies[:10]), set(movies[10:])


def test_on_generated_data(cli):
    out = cli("demo").out
    assert "generated data" in out
    assert {path.name for path in Path("demo-output").iterdir()} == PLOTS
    textbook, default = top_tens(out)
    assert textbook != default


def test_the_courses_answers(cli, data_dir):
    out = cli(f"demo --data {data_dir}/ex8 --out new/plots").out
    assert "generated" not in out
    assert {path.name for path in Path("new/plots").iterdir()} == PLOTS

    def numbers(pattern):
        return [float(number) for row in re.findall(pattern, out) for number in row.split()]

    grid = [8.999852631901394e-05, 0.875, 6, 1.3786074982000237e-18, 0.6153846153846154, 117]
    assert numbers("grid of 1000(.*)") == pytest.approx(grid, rel=1e-9, abs=0)
    assert numbers(r"exact +\S+ +(\S+)") == [0.875, 0.75]
    costs = [22.224603725685675, 31.34405624427422, 73939.06338139766]
    assert numbers("lambda = .*: (.*)") == pytest.approx(costs, rel=1e-12)
    assert numbers("relative difference (.*)")[0] < 1e-9
    assert 38_900 < float(re.search("a cost of (.*)", out)[1].replace(",", "")) < 39_150
    assert "14.11222578, 14.99771051" in out
    assert "1.83263141, 1.70974533" in out
    assert "1.3313, 1.2448, ..., 0.7653, 0.7361" in out
    textbook, default = top_tens(out)
    assert textbook == {814, 1122, 1189, 1201, 1293, 1467, 1500, 1536, 1599, 1653}
    assert not textbook & default
    assert "Toy Story (1995)" in out
