"""What holds for every command."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import fastx8 as fx
from tests.support import ROOT


def start(*arguments, **options):
    command = [sys.executable, "-m", "fastx8", *arguments]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
    env = os.environ | {"PYTHONPATH": str(ROOT), "TERM": "xterm"}
    return subprocess.Popen(command, env=env, **streams | options)


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("anomaly fit", 2, "Missing"),
        ("anomaly fit absent.csv -o d.fx8", 1, "error: absent.csv: No such file"),
        ("anomaly fit metrics.csv -o nowhere/d.fx8", 2, "no folder"),
        ("anomaly fit metrics.csv -o d.fx8 --plot d.txt", 2, "--plot"),
        ("anomaly fit metrics.csv -o d.fx8 --covariance round", 1, "'diag', 'full'; got 'round'"),
        ("anomaly fit metrics.csv -o d.fx8 --beta 2", 1, "need labelled anomalies"),
        ("anomaly score metrics.csv metrics.csv", 1, "metrics.csv is not a fastx8 model"),
        ("anomaly score d.fx8 metrics.csv -o out.xlsx", 2, "--format"),
        ("ratings fit metrics.csv -o m.fx8", 1, "pass --user NAME"),
        ("ratings fit ratings.csv -o m.fx8 --factors 0", 1, "factors must be at least 1"),
        ("ratings fit . -o m.fx8", 1, "folder with no .parquet files"),
        ("ratings recommend d.fx8", 1, "holds a GaussianDetector"),
        ("demo --data absent", 1, "No such file"),
    ],
)
def test_a_mistake_gets_a_message_and_an_exit_code(cli, command, code, message):
    fx.GaussianDetector().fit(fx.read_table("metrics.csv")).save("d.fx8")
    outcome = cli(command, code)
    assert message in outcome.err
    assert outcome.out == ""


@pytest.mark.parametrize(
    "command",
    [
        "anomaly fit metrics.csv -o ./metrics.csv",
        "anomaly fit metrics_labelled.csv --validation metrics.csv -o link.csv",
        "anomaly fit metrics.csv -o same.png --plot same.png",
        "anomaly score d.fx8 metrics.csv -o hard.csv",
        "ratings fit . -o part.parquet",
        "ratings recommend m.fx8 --titles metrics.csv -o metrics.csv",
    ],
)
def test_no_input_is_overwritten(cli, command):
    before = Path("metrics.csv").read_bytes()
    os.symlink("metrics.csv", "link.csv")
    os.link("metrics.csv", "hard.csv")
    assert "would overwrite" in cli(command, code=2).err
    assert Path("metrics.csv").read_bytes() == before


def test_titles_stay_text(cli):
    Path("r.csv").write_text("a,1,5\nb,2,3\nb,3,1\n")
    Path("t.csv").write_text("id,title\n1,x\n2,[/bold] :smile: \x1b[2J\n3,=HYPERLINK(1)\n")
    cli("ratings fit r.csv -o m.fx8")
    command = "ratings recommend m.fx8 --user a --titles t.csv"
    assert r"[/bold] :smile: \x1b[2J" in cli(f"{command} --format table").out
    assert "'=HYPERLINK(1)" in cli(command).rows["title"]
    assert r"[/bold] :smile: \x1b[2J" in cli("ratings ask m.fx8 --titles t.csv --item 2").err


@pytest.mark.parametrize("format", ["csv", "table"])
def test_a_closed_pipe_ends_quietly(cli, format):
    cli("ratings fit ratings.csv -o m.fx8")
    with start("ratings", "recommend", "m.fx8", "-n", "100", "--format", format) as process:
        assert b"user" in process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c(cli):
    cli("ratings fit ratings.csv -o m.fx8")
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with start("ratings", "ask", "m.fx8", preexec_fn=restore) as process:
        assert b"Rate each from 1 to 5" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        assert b"Traceback" not in process.stderr.read()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_table(cli):
    cli("ratings fit ratings.csv -o m.fx8")
    screen, terminal = os.openpty()
    with start("ratings", "recommend", "m.fx8", "--user", "1", stdout=terminal) as process:
        assert process.wait() == 0
    shown = os.read(screen, 2**16)
    os.close(screen)
    os.close(terminal)
    assert b"rank" in shown
    assert b"," not in shown


def shell(line):
    """Run a line of the shell, in which `fastx8` is this checkout's."""
    program = f'fastx8() {{ {shlex.quote(sys.executable)} -m fastx8 "$@"; }}; '
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(program + line, shell=True, env=env, capture_output=True, text=True)


needs_shell = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")


@needs_shell
@pytest.mark.parametrize("out", ["/dev/stdout", "-", "/dev/fd/3 3>&1"])
def test_a_log_is_appended_to(cli, out):
    cli("ratings fit ratings.csv -o m.fx8")
    Path("log").write_text("earlier\n")
    assert shell(f"fastx8 ratings recommend m.fx8 --user 1 >> log -o {out}").returncode == 0
    assert Path("log").read_text() == "earlier\n" + cli("ratings recommend m.fx8 --user 1").out


@needs_shell
@pytest.mark.parametrize(("out", "model"), [("/dev/stdout", "/dev/stdin"), ("-", "-")])
def test_a_model_goes_through_a_pipe(cli, out, model):
    fit = "anomaly fit metrics.csv --covariance diag -o"
    cli(f"{fit} d.fx8")
    piped = shell(f"fastx8 {fit} {out} | fastx8 anomaly score {model} metrics.csv")
    assert piped.stdout == cli("anomaly score d.fx8 metrics.csv").out
    assert "Saved" in piped.stderr


@needs_shell
@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("ratings fit ratings.csv -o new.fx8 >&- <&-", 0, "Read 8,000"),
        ("ratings recommend m.fx8 2>&-", 0, ""),
        ("ratings ask m.fx8 <&-", 0, "a general list"),
        ("ratings recommend m.fx8 >&-", 1, "standard output is closed"),
        ("ratings recommend m.fx8 --user 1 >/dev/full", 1, "No space left"),
        ("ratings recommend /dev/zero", 1, "not a fastx8 model"),
    ],
)
def test_unusable_streams_end_cleanly(cli, line, code, message):
    cli("ratings fit ratings.csv -o m.fx8")
    outcome = shell(f"fastx8 {line}")
    assert (outcome.returncode, message in outcome.stderr) == (code, True), outcome.stderr
    assert "Error" not in outcome.stderr


@pytest.mark.parametrize("name", ["n_iterations", "n_iter", "a label=x", "it's n_factors"])
def test_users_words_are_never_rewritten(cli, name):
    Path(name).write_text(f"cpu,{name}\n1,2\n2,oops\n3,4\n")
    message = cli(f"anomaly fit {shlex.quote(name)} -o d.fx8", code=1).err
    assert message.startswith(f"error: {name}")
    assert repr(name) in message
