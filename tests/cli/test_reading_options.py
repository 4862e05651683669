import io
from pathlib import Path

import pytest

from fastx8.cli import main


def test_rows_with_no_header_from_a_pipe_score_as_from_a_file(cli, monkeypatch, capfd):
    cli("anomaly fit metrics.csv -o m.fx8 --covariance diag")
    rows = Path("metrics.csv").read_bytes().partition(b"\n")[2]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(rows)))
    assert main(["anomaly", "score", "m.fx8", "-"]) == 0
    piped = [line.split(",")[:5] for line in capfd.readouterr().out.splitlines()[1:]]
    named = cli("anomaly score m.fx8 metrics.csv").out
    assert piped == [line.split(",")[:5] for line in named.splitlines()[1:]]


def test_each_option_reaches_the_reader(cli):
    rows = "".join(f'"a \\"{n}\\"";{n};{n % 5}k;01/02/2024\n' for n in range(20))
    Path("odd.txt").write_text(f"a;b;c;d\n# note\n{rows}b;1;-;01/02/2024\n")
    options = (
        r"--skip-rows 1 --skip-lines ^# --names user,item,rating,date --gaps - --units k=0.5 "
        r"--escape \\ --day-first --skip-blank --separator ';'"
    )
    notes = cli(f"ratings fit odd.txt -o m.fx8 {options}").err
    assert "Read 20 ratings" in notes
    assert "1 rows were skipped" in notes


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [("--sheet 1", 1, "--sheet does not apply"), ("--units k", 2, "pairs such as")],
)
def test_an_option_that_cannot_apply_is_an_error(cli, options, code, message):
    assert message in cli(f"ratings fit ratings.csv -o m.fx8 {options}", code).err
