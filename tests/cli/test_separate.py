import inspect
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import pyuff
import typer
from scipy.io import wavfile
from typer.testing import CliRunner

from tests.campaign import bridge
from tests.report.made import made
from unbraid_cli import display
from unbraid_cli.separate import separate
from unbraid_core import formats
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.request import RunOptions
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
        ("a.csv --remove 0 --keep summary --out out", "samples"),
        ("a.csv --missing-values none", "numbers"),
        ("a.csv --geometry absent.json", "absent.json"),
    ],
)
def test_an_error_names_its_cause(arguments, cause):
    done = run(*arguments.split())

    assert done.exit_code in (1, 2)
    assert cause in done.stderr
    assert done.stdout == ""


def test_even_a_fault_of_our_own_is_one_line(monkeypatch):
    monkeypatch.setattr("unbraid_core.pipeline.run.run", lambda *_, **__: 1 / 0)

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


def test_each_field_that_a_file_can_use_has_an_option():
    fields = {*RecordOptions.model_fields, *RunOptions.model_fields} - {"conditions"}

    assert fields <= set(inspect.signature(separate).parameters)


@pytest.mark.parametrize("name", ["a.csv", "rows.npy", "columns.npy", "a.wav"])
def test_remove_saves_the_record_as_it_came_less_those_sources(name):
    np.save("rows.npy", SIGNALS)
    np.save("columns.npy", SIGNALS.T)
    wavfile.write("a.wav", 50, SIGNALS.T.astype(np.float32))

    done = run(name, "--sources", "2", "--remove", "1", "--out", "out")

    saved = Path("out", "cleaned").with_suffix(Path(name).suffix)
    with np.load("out/result.npz") as result:
        kept = SIGNALS - np.outer(result["mixing"][:, 1], result["means"][1])
    assert done.exit_code == 0
    np.testing.assert_allclose(formats.read(saved).signals, kept, atol=1e-5)
    assert formats.read(saved).channels == formats.read(name).channels
    assert saved.suffix != ".npy" or np.load(saved).shape == np.load(name).shape


def test_every_follows_a_folder_in_order_across_its_files_and_past_a_bad_one():
    signals, start = bridge.setup(0, [1, 6], samples=4800).signals, np.datetime64("2025-03-01")
    times = start + np.arange(4800) * np.timedelta64(25, "ms")
    Path("day").mkdir()
    for number, part in zip((9, 10, 11), np.split(np.arange(4800), 3), strict=True):
        rows = [f"{times[at]},{signals[0, at]:.5f},{signals[1, at]:.5f}" for at in part]
        Path(f"day/{number}.csv").write_text("\n".join(["time,a,b", *rows]))
    Path("day/notes.pdf").write_bytes(b"%PDF-1.4")

    done = CliRunner().invoke(app, ["day", "--every", "60", "--out", "day/out", "--csv"])

    windows = json.loads(Path("day/out/summary.json").read_bytes())["windows"]
    assert (done.exit_code, "notes.pdf" in done.stderr) == (1, True)
    assert [window["recorded_at"][11:19] for window in windows] == ["00:00:00", "00:01:00"]
    for window in windows:
        found = [source["frequency"] for source in window["sources"]]
        assert found == pytest.approx(bridge.FREQUENCIES, rel=0.02)
    assert len(Path("day/out/modes.csv").read_bytes().splitlines()) == 7


def test_a_campaign_from_a_folder_of_set_ups():
    Path("test").mkdir()
    for number, record in enumerate(bridge.setups()):
        Path(f"test/{number}.csv").write_bytes(bridge.as_csv(record))
    Path("geometry.json").write_text(json.dumps(bridge.GEOMETRY))
    Path("model.json").write_text(json.dumps(bridge.MODEL))
    options = "--setups --sample-rate 40 --geometry geometry.json --reference-modes model.json"

    done = CliRunner().invoke(app, ["test", *options.split(), "--out", "out", "--uff"])

    assert (done.exit_code, done.stderr) == (0, "")
    assert "MAC" in done.stdout
    assert pyuff.UFF("out/modes.uff").get_set_types().tolist() == [15, 82, 55, 55, 55]
