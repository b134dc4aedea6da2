import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from tests.report.made import made
from unbraid_cli import display
from unbraid_cli.separate import separate
from unbraid_core.types.result import Notice

app = typer.Typer()
app.command()(separate)
SIGNALS = np.array([[1, 0.5], [0.3, 1], [1, -1]]) @ np.random.default_rng(0).normal(size=(2, 400))


def run(*arguments):
    return CliRunner().invoke(app, ["--method", "pca", *arguments], catch_exceptions=False)


def save(name, rows=SIGNALS, header="roof,floor,base"):
    Path(name).parent.mkdir(exist_ok=True)
    table = np.vstack([np.arange(rows.shape[1]) / 50, rows]).T
    np.savetxt(name, table, delimiter=",", header=f"time,{header}", comments="")


@pytest.fixture(autouse=True)
def record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("a.csv")


def test_prints_a_table_and_saves_a_result_that_explains_the_record():
    done = run("a.csv", "--sources", "2", "--out", "new/folder", "--csv")

    assert (done.exit_code, done.stderr) == (0, "")
    assert "2 components in 3 channels, 400 samples at 50 Hz (8 s)" in done.stdout
    out = Path("new/folder")
    with np.load(out / "result.npz") as result:
        explained = result["mixing"] @ result["means"] + result["offsets"][:, None]
    np.testing.assert_allclose(explained, SIGNALS, atol=1e-3)
    assert len(json.loads((out / "summary.json").read_bytes())["sources"]) == 2
    assert "<h1>a.csv</h1>" in (out / "report.html").read_text("utf-8")
    assert len((out / "result.csv").read_bytes().splitlines()) == 401


def test_json_is_all_that_is_printed_and_the_options_reach_the_reader():
    reading = ["--columns", "base, 1", "--channels", "7,8", "--window", "0", "2"]
    done = run("a.csv", *reading, "--sample-rate", "100", "--json", "--out", ".")

    facts = json.loads(done.stdout)["diagnostics"]
    assert (facts["channels"], facts["sample_rate"]) == (["7", "8"], 100)
    assert facts["samples"] in (200, 201)


def test_keep_summary_saves_no_samples():
    run("a.csv", "--keep", "summary", "--model", '{"sources": 1}', "--out", ".")

    with np.load("result.npz") as result:
        assert result["mixing"].shape == (3, 1)
        assert "means" not in result


def test_several_files_are_one_record():
    save("b.csv", SIGNALS[:1] ** 3, "pier")

    facts = json.loads(run("a.csv", "b.csv", "--json").stdout)["diagnostics"]

    assert len(facts["channels"]) == 4


def test_each_carries_on_past_a_bad_file_and_keeps_namesakes_apart():
    save("short.csv", SIGNALS[:, :9])
    save("later/a.csv", SIGNALS[:, :100])

    done = run("a.csv", "short.csv", "later/a.csv", "--each", "--json", "--out", "out")

    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.exit_code == 1
    assert [line["error"] and line["error"]["code"] for line in lines] == [
        None,
        "invalid_record",
        None,
    ]
    assert "short.csv" in done.stderr
    assert np.load("out/a/result.npz")["means"].shape[1] == 400
    assert np.load("out/a-2/result.npz")["means"].shape[1] == 100


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.csv", "No such file or directory: missing.csv"),
        (".", "directory"),
        ("a.csv --method magic", "half-avae"),
        ("a.csv --sources many", "whole number"),
        ("a.csv --sample-rate -1", "sample_rate"),
        ("a.csv --columns attic", "attic"),
        ("a.csv --model {prior}", "JSON"),
        ('a.csv --model {"colour":1}', "'colour' is not a field"),
        ("a.csv --device abacus", "no device 'abacus'"),
        ("a.csv --out a.csv", "is a file"),
        ("a.csv --csv", "--out"),
    ],
)
def test_an_error_names_its_cause(arguments, cause):
    done = run(*arguments.split())

    assert done.exit_code in (1, 2)
    assert cause in done.stderr
    assert done.stdout == ""


def test_even_a_fault_of_our_own_is_one_line(monkeypatch):
    monkeypatch.setattr("unbraid_core.pipeline.separate.separate", lambda *_, **__: 1 / 0)

    done = run("a.csv")

    assert (done.exit_code, len(done.stderr.splitlines())) == (1, 1)
    assert "ZeroDivisionError" in done.stderr


def test_never_overwrites_the_record():
    before = Path("a.csv").rename("result.csv").read_bytes()

    assert "overwritten" in run("result.csv", "--out", ".", "--csv").stderr
    assert Path("result.csv").read_bytes() == before


def test_names_are_neither_markup_nor_terminal_commands(capsys):
    name = "[/bold] :smile: \x1b[2J\x9b\r"
    display.print_summary(made(warnings=[Notice(code="", message=name)])[0], title=name)
    display.print_error(name)

    out, errors = capsys.readouterr()
    assert (out + errors).count(r"[/bold] :smile: \x1b[2J\x9b\r") == 3
    assert "16.000 ± 0.034" in out


def test_a_terminal_gets_a_progress_bar(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")

    with display.progress_bar("[/a].csv") as progress:
        progress(0.42)

    assert "42%" in terminal.getvalue()
    assert "[/a].csv" in terminal.getvalue()


def test_help_loads_nothing_heavy():
    script = "from unbraid_cli.main import app; app(['separate', '--help'])"
    command = [sys.executable, "-X", "importtime", "-c", script]

    done = subprocess.run(command, capture_output=True, text=True, check=True)

    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "unbraid_cli.separate" in loaded
    assert not loaded & {"torch", "scipy", "polars", "celery", "fastapi"}
