"""A real S3 server on loopback."""

import contextlib
import subprocess

import httpx

from tests.running import eventually, free_ports
from unbraid_cli.supervisor import die_with_parent

KEYS = {"AWS_ACCESS_KEY_ID": "unbraid", "AWS_SECRET_ACCESS_KEY": "s" * 32}


@contextlib.contextmanager
def seaweed(program, folder):
    """Yields the process, and the variables that point a client at it."""
    names = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.raftHashicorp": "true",  # elects itself sooner
        "master.electionTimeout": "1s",
        "master.volumeSizeLimitMB": 100,
        "volume.minFreeSpace": "10MiB",
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
        "filer.localSocket": "filer.sock",
    }
    command = [program, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"

    def answers():
        assert process.poll() is None, (folder / "log").read_text()
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{endpoint}/healthz", trust_env=False).is_success

    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            command, env=KEYS, cwd=folder, stdout=log, stderr=log, preexec_fn=die_with_parent
        )
    try:
        eventually(answers)
        yield process, KEYS | {"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1"}
    finally:
        process.kill()
        process.wait()
