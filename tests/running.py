"""A real `unbraid serve`, and the ways in which tests talk to it and hurt it."""

import contextlib
import io
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import psutil

from unbraid_cli.launch import logged_url
from unbraid_cli.supervisor import die_with_parent
from unbraid_store.connection import connect

UNBRAID = [sys.executable, "-m", "unbraid_cli"]
# Only a failing test waits this long, so it can be ample for a loaded machine.
PATIENCE = 180


def environment(**settings):
    """This process's environment, with these UNBRAID_ settings and no others."""
    inherited = {name: value for name, value in os.environ.items() if "UNBRAID_" not in name}
    return inherited | {f"UNBRAID_{name.upper()}": str(value) for name, value in settings.items()}


def eventually(look, seconds=PATIENCE):
    """The first true answer of `look`."""
    until = time.monotonic() + seconds
    while not (answer := look()):
        assert time.monotonic() < until, "it never happened"
        time.sleep(0.05)
    return answer


def free_ports(count):
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


class Service:
    """`settings` are the UNBRAID_ variables, in lower case. `key` goes with every request."""

    def __init__(self, folder, workers=1, key=None, **settings):
        self.data_dir, self.log_file = Path(folder, "data"), Path(folder, "log")
        self.workers, self.settings, self.port = workers, settings, 0
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(headers=headers, timeout=PATIENCE, trust_env=False)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()
        self.http.close()

    def start(self):
        options = [f"--port={self.port}", f"--data-dir={self.data_dir}"]
        with self.log_file.open("w") as log:
            self.process = psutil.Popen(
                [*UNBRAID, "serve", *options, f"--workers={self.workers}"],
                env=environment(**self.settings),
                stdout=log,
                stderr=subprocess.STDOUT,
                preexec_fn=die_with_parent,
            )
        self.url = eventually(lambda: self._alive() and logged_url(self.log_file.read_text()))
        self.http.base_url, self.port = self.url, httpx.URL(self.url).port
        self.wait_until_ready()
        return self

    def _alive(self):
        log = self.log_file.read_text()
        assert self.process.poll() is None, log
        assert log.count("api died with status 1") < 3, log
        return True

    def wait_until_ready(self):
        def ready():
            with contextlib.suppress(httpx.TransportError):
                answer = self.http.get("/readyz").json()
                count = 0 if answer.get("code") == "no_worker" else answer.get("workers", -1)
                return count >= self.workers

        eventually(lambda: self._alive() and ready())

    def family(self):
        alive = self.process.poll() is None
        return [self.process, *self.process.children(recursive=True)] if alive else []

    def kill(self):
        family = self.family()
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        eventually(lambda: all(map(is_gone, family)))
        self.process.wait()

    def log(self):
        """Each whole line so far, but for what a crash leaves."""
        lines = self.log_file.read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines if line.startswith("{")]

    def child(self, name):
        """The latest "redis", "api" or "worker"."""
        started = [line for line in self.log() if line["message"] == f"{name} started"]
        return psutil.Process(started[-1]["child_pid"])

    def pool_child(self):
        """The latest of the processes that run jobs."""
        pids = [line["pid"] for line in self.log() if line["message"] == "worker ready"]
        return psutil.Process(pids[-1])

    @property
    def redis_url(self):
        return self.child("api").environ()["UNBRAID_REDIS_URL"]

    def redis(self):
        return connect(self.redis_url)

    def submit(self, record, headers=None, **fields):
        """Post an array, a file as (name, content), or a list of such files."""
        if isinstance(record, np.ndarray):
            record = ("record.npy", npy(record))
        files = [("file", file) for file in (record if isinstance(record, list) else [record])]
        form = {k: v if isinstance(v, str) else json.dumps(v) for k, v in fields.items()}
        return self.http.post("/separate", files=files, data=form, headers=headers)

    def job(self, job, wait=0):
        reply = self.http.get(f"/jobs/{job['id']}", headers={"Prefer": f"wait={wait}"})
        return reply.raise_for_status().json()

    def wait(self, job):
        """The job once it has ended."""
        return eventually(lambda: (now := self.job(job, wait=10))["finished_at"] and now)

    def separate(self, record, **fields):
        """The job once it has succeeded."""
        reply = self.submit(record, **fields)
        assert reply.status_code == 202, reply.text
        job = self.wait(reply.json())
        assert job["status"] == "succeeded", job["error"]
        return job

    def result(self, job, kind="json"):
        return self.http.get(f"/jobs/{job['id']}/result", params={"format": kind})
