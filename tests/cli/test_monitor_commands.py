"""`fastx8 monitor`: files, cron and live pipes."""

import fcntl
import json
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import fastx8 as fx
from tests.support import ROOT


@pytest.fixture
def live(cli):
    """The lines of the live sample, beside a model of the history."""
    cli("monitor fit fleet_history.csv -o m.fx8 --alerts-per-day 0.02")
    return Path("fleet_live.csv").read_bytes().splitlines(keepends=True)


def events(text):
    return [(e["event"], e["host"], e["start"]) for e in map(json.loads, text.splitlines())]


def expected(cli):
    found = events(cli("monitor watch m.fx8 fleet_live.csv --no-save").out)
    assert [event[:2] for event in found] == [
        (event, f"web-{n}") for n in (1, 2, 3) for event in ("open", "closed")
    ]
    return found


def test_a_table_a_picture_and_other_formats(cli, live):
    out = cli("monitor watch m.fx8 fleet_live.csv --no-save --format table --plot why.png").out
    assert out.split()[:6] == ["event", "host", "start", "end", "peak", "reasons"]
    assert "requests_per_s = " in out
    assert Path("why.png").stat().st_size > 10_000
    frame = pd.read_csv("fleet_live.csv")
    frame.to_parquet("live.parquet")
    frame.to_json("live.jsonl", orient="records", lines=True)
    frame.to_csv("wide.csv", index=False, encoding="utf-16")
    for name in ("live.parquet", "live.jsonl", "wide.csv"):
        assert events(cli(f"monitor watch m.fx8 {name} --no-save").out) == expected(cli)


def test_cron_handles_each_row_once_and_waits_for_a_whole_line(cli, live):
    wanted, content, found = expected(cli), b"".join(live), []
    outage = content.index(wanted[0][2][:16].encode())
    for end in (20, 1000, 1000, outage + 24, outage + 200, outage + 210, len(content)):
        Path("log.csv").write_bytes(content[:end])
        is_open = outage + 100 < end < len(content)
        result = cli("monitor watch m.fx8 log.csv --exit-code", code=3 * is_open)
        assert "not new" not in result.err
        found += events(result.out)
    assert found == wanted
    assert "Watched 0 rows" in cli("monitor watch m.fx8 log.csv").err


def test_a_rotated_file_is_read_from_its_start(cli, live):
    wanted, found = expected(cli), []
    for lines in (live[:300], live[:1] + live[280:700], live[700:]):
        Path("log.csv").write_bytes(b"".join(lines))
        found += events(cli("monitor watch m.fx8 log.csv").out)
    assert found == wanted


@pytest.mark.parametrize("old_name", ["log.csv.1", "log-20250325.csv"])
def test_the_last_rows_of_a_rotated_file_are_not_lost(cli, live, old_name):
    wanted = expected(cli)
    Path("log.csv").write_bytes(b"".join(live[:100]))
    found = events(cli("monitor watch m.fx8 log.csv").out)
    Path(old_name).write_bytes(b"".join(live[:700]))
    Path("log-of-others.csv").write_bytes(b"".join(live[:1] + live[800:]))
    Path("log.csv").write_bytes(b"".join(live[:1] + live[700:]))
    result = cli("monitor watch m.fx8 log.csv")
    assert found + events(result.out) == wanted
    assert f"Watched {len(live) - 100} rows." in result.err


def test_bad_rows_are_reported_and_passed_over(cli, live):
    wanted = expected(cli)
    live[50:50] = [b"2025-03-25T04:00,web-1,oops,1,2,3\n", b"never,web-1,1,1,2,3\n", b"1,2\n"]
    Path("log.csv").write_bytes(b"".join(live))
    result = cli("monitor watch m.fx8 log.csv")
    assert events(result.out) == wanted
    assert result.err.count("skipped bad row") == 3
    assert "oops" in result.err
    assert f"Watched {len(live) - 4} rows" in result.err


def test_other_data_and_a_second_watch_are_errors(cli, live):
    assert "error" in cli("monitor watch m.fx8 ratings.csv", code=1).err
    Path("renamed.csv").write_bytes(b"".join(live).replace(b"cpu_percent", b"cpu"))
    assert "cpu_percent" in cli("monitor watch m.fx8 renamed.csv", code=1).err
    Path("words.txt").write_text("no\nrows\nhere\n")
    assert "error" in cli("monitor watch m.fx8 words.txt", code=1).err
    with open(".m.fx8.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another watch" in cli("monitor watch m.fx8 fleet_live.csv", code=1).err


def test_the_clock_finds_that_all_hosts_are_silent(cli, live):
    out = cli("monitor watch m.fx8 fleet_live.csv --clock").out
    assert out.count("the host is silent") == 6


def test_fit_tunes_on_a_list_of_incidents(cli, live):
    Path("all.csv").write_bytes(Path("fleet_history.csv").read_bytes() + b"".join(live[1:]))
    rows = [f"{host},{start},{start}\n" for event, host, start in expected(cli) if event == "open"]
    Path("known.csv").write_text("host,start,end\n" + "".join(rows))
    out = cli("monitor fit all.csv -o t.fx8 --incidents known.csv").out
    assert "3 of 3 labelled incidents caught" in out
    assert fx.load("t.fx8").alerts_per_day < 0.5


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_live_pipe_prints_at_once_and_survives_a_kill(cli, live, stop, monkeypatch):
    wanted = expected(cli)
    cut = next(n for n, line in enumerate(live) if line.startswith(wanted[0][2][:16].encode())) + 3
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    command = [sys.executable, "-m", "fastx8", "monitor", "watch", "m.fx8", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"".join([*live[:20], b"a bad row\n", *live[20:cut]]))
        process.stdin.flush()
        assert events(process.stdout.readline().decode()) == wanted[:1]
        process.send_signal(stop)
        process.wait()
    after = events(cli("monitor watch m.fx8 fleet_live.csv").out)
    assert after == wanted[1:] or (stop == signal.SIGKILL and after == wanted)
