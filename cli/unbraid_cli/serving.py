"""`unbraid serve`: the API, its workers and their Redis under one supervisor."""

import contextlib
import ipaddress
import logging
import os
import socket
import sys
import tempfile
from pathlib import Path

from unbraid_cli import embedded
from unbraid_cli.supervisor import Child, Supervisor
from unbraid_store import archive, inspection, migration, process, settings
from unbraid_store.connection import connect
from unbraid_store.errors import ArchiveUnavailable
from unbraid_store.settings import CannotStart, Settings

log = logging.getLogger("unbraid.serve")

SHORTEST_GOOD_KEY = 16


def serve(host: str, port: int, data_dir: Path, workers: int, device: str) -> None:
    process.log_as_json()
    config, environment = settings.load(), dict(os.environ)
    os.umask(0o077)
    with contextlib.ExitStack() as stack:

        def temporary() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="unbraid-")))

        # Bound here, so that callers wait, and are not refused, while the API restarts.
        listener = stack.enter_context(_listen(host, port, config))
        if config.redis_url is None:
            lock = embedded.claim(data_dir)
            folder, spool = (embedded.private(data_dir / name) for name in ("redis", "spool"))
            address = folder / "redis.sock"
            if not _suits_a_socket(address):
                address = temporary() / address.name
            supervisor = stack.enter_context(Supervisor())
            url = embedded.start(supervisor, folder, address, lock, config.redis_memory)
            environment |= {"UNBRAID_REDIS_URL": url, "UNBRAID_REDIS_DIR": str(folder)}
            archive_url: str | None = config.archive_url or str(data_dir / "archive")
            environment["UNBRAID_ARCHIVE_URL"] = str(archive_url)
        else:
            url, spool, archive_url = config.url, temporary(), config.archive_url
            supervisor = stack.enter_context(Supervisor())
        if not supervisor.stopping and inspection.inspect(url):
            _prepare(url, archive_url, config)
        api = _python("unbraid_service", listener.fileno(), spool)
        keyless = environment | {"UNBRAID_API_KEYS": ""}
        supervisor.start(
            Child("api", api, environment, [listener.fileno()]),
            *(Child("worker", _python("unbraid_worker", device), keyless) for _ in range(workers)),
        )
        served = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        log.info("listening on %s", served, extra={"event": "listening", "url": served})
        supervisor.run()
    log.info("stopped")


def _prepare(url: str, archive_url: str | None, config: Settings) -> None:
    with connect(url) as redis:
        migration.migrate(redis, config)
        if archive_url is not None:
            try:
                archive.attach(redis, archive_url)
            except ArchiveUnavailable as error:
                log.warning("%s The API will keep trying.", error)
        elif archive.Archive.of(redis) is None:
            log.warning("without UNBRAID_ARCHIVE_URL, results stay in Redis and can fill it")


def _python(module: str, *arguments: object) -> list[str]:
    # -P: a file in the current folder must not pass for one of our modules.
    return [sys.executable, "-P", "-m", module, str(os.getpid()), *map(str, arguments)]


def _suits_a_socket(path: Path) -> bool:
    """Short enough for the system, and the same in a URL, which Celery does not unquote."""
    return len(bytes(path)) <= embedded.LONGEST_SOCKET and path.as_uri() == f"file://{path}"


def _listen(host: str, port: int, config: Settings) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        check_exposure(str(address[0]), config)
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise CannotStart(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port."
        ) from None


def check_exposure(address: str, config: Settings) -> None:
    if not (ipaddress.ip_address(address).is_loopback or config.owners or config.allow_anyone):
        raise CannotStart(
            f"On {address}, anyone who reaches this machine could read and delete every job. Set "
            "UNBRAID_API_KEYS to owner:key, or UNBRAID_ALLOW_ANYONE=true if that is what you want."
        )
    if any(len(key) < SHORTEST_GOOD_KEY for key in config.owners):
        log.warning("a key is short enough to guess: make one with `openssl rand -hex 24`")
