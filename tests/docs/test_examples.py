"""The examples of the README and the docs run, page by page, against a real service.

Every `python` block runs, a page's blocks in order and in one namespace. So does every `sh` block
whose commands are all `curl` or `unbraid separate`. A CSV or .npy file that a block names is a
small simulated building, unless an earlier block wrote it, and `ID` is a finished job. The line
`<!-- not run -->` just above a block marks a fragment.
"""

import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.running import UNBRAID, environment, npy
from unbraid_core.simulation import building

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
ADDRESS = re.compile(r"http://(?:127\.0\.0\.1|localhost):8000")
SHELL = f"""set -euo pipefail
unbraid() {{ {shlex.join(UNBRAID)} "$@"; }}
curl() {{ command curl --silent --show-error --fail-with-body --noproxy '*' "$@"; }}
"""
CASE = building(samples=6000)


def examples(text):
    return [
        (language, code)
        for language, code in BLOCK.findall(text)
        if language == "python"
        or all(
            line.startswith(("curl ", "unbraid separate ", "#"))
            for line in code.replace("\\\n", "").splitlines()
            if line
        )
    ]


def write_inputs(code):
    for path in map(Path, re.findall(r"(?<![\w/*])[\w-]+\.(?:csv|npy)\b", code)):
        if path.exists():
            continue
        if path.suffix == ".npy":
            np.save(path, CASE.signals.T)
        else:
            table = np.c_[np.arange(6000) / CASE.sample_rate, CASE.signals.T]
            header = ",".join(["time", *CASE.channels])
            np.savetxt(path, table, "%.6g", ",", header=header, comments="")


def on_service(code, service):
    if re.search(r"\bID\b", code):
        files, wait = {"file": ("record.npy", npy(CASE.signals))}, {"Prefer": "wait=60"}
        job = service.http.post("/separate", files=files, headers=wait).raise_for_status().json()
        code = re.sub(r"\bID\b", job["id"], code)
    return ADDRESS.sub(service.url, code)


def run_page(text, get_service):
    namespace = {}
    for language, code in examples(text):
        assert "://" not in ADDRESS.sub("", code), f"An example may reach only the service:\n{code}"
        write_inputs(code)
        if ADDRESS.search(code):
            code = on_service(code, get_service())
        if language == "python":
            exec(code, namespace)
        else:
            shell = ["bash", "-c", SHELL + code]
            done = subprocess.run(shell, env=environment(), capture_output=True, text=True)
            assert done.returncode == 0, code + done.stdout + done.stderr


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page.read_text(), lambda: request.getfixturevalue("service"))


def test_a_broken_example_fails_unless_it_is_marked():
    broken = "```python\nundefined\n```\n"
    run_page("<!-- not run -->\n" + broken, None)
    with pytest.raises(NameError):
        run_page(broken, None)
    with pytest.raises(AssertionError, match="no-such-option"):
        run_page("```sh\ncurl --no-such-option\n```\n", None)
