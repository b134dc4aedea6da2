"""The pipeline of examples/, from files to an alarm, with a real worker."""

import subprocess
import sys
from pathlib import Path

from tests.running import environment

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_example_learns_a_baseline_and_sees_the_damage(service, tmp_path):
    settings = environment() | {"PYTHONPATH": str(EXAMPLES.parent / "client")}

    def run(script, *args):
        command = [sys.executable, EXAMPLES / script, *args]
        return subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)

    run("make_records.py", "records").check_returncode()
    args = "example", "records/healthy", "records/new", "--condition=temperature"

    first, again = (run("monitor.py", *args, f"--url={service.url}") for _ in range(2))

    learnt, *lines, state = first.stdout.splitlines()
    assert learnt == "Learnt 5 modes from 12 records.", first.stderr
    assert [line.endswith("no change") for line in lines] == [True, True, False, False, False]
    assert (first.returncode, "is changed" in state) == (1, True)
    assert again.stdout.splitlines() == [*lines, state]
    assert (
        "5 records, 2025-03-13 12:00 to 2025-03-17"
        in (tmp_path / "unbraid-report.html").read_text()
    )
