"""The Celery worker. It holds one pool process, which alone loads torch and runs jobs."""

import logging
import os
import secrets
import shutil
import signal
import tempfile
import time
from pathlib import Path

import billiard
from redis import RedisError

from unbraid_store import migration, process, settings
from unbraid_store.connection import FOR_EVER, connect
from unbraid_store.leases import Leases
from unbraid_worker import pulse
from unbraid_worker.broker import celery_app

log = logging.getLogger("unbraid.worker")

# glibc would hand each large array's pages back at once, and new ones are slow to get.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": 32 << 20, "MALLOC_TRIM_THRESHOLD_": 128 << 20}


def run(device: str = "auto") -> None:
    """Work until SIGTERM or Ctrl-C."""
    process.log_as_json()
    billiard.get_logger().propagate = True
    name, config = secrets.token_hex(8), settings.load()
    _wait_for_migration(config.url)
    app = celery_app(config.url)
    pulses = Path(tempfile.mkdtemp(prefix="unbraid-worker-"))
    # The pool process is a fresh interpreter, which gets this app's configuration and no more.
    app.conf.imports = ["unbraid_worker.tasks"]
    app.conf.unbraid = {"worker": name, "device": device, "parent": os.getpid(), "pulses": pulses}
    app.set_default()
    # Celery's tracker frees our semaphore when we go, and would say so in plain text.
    filters = (os.environ.get("PYTHONWARNINGS"), "ignore:semaphore_tracker:UserWarning")
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, filters))
    for variable, size in KEEP_FREED_MEMORY.items():
        os.environ.setdefault(variable, str(size))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: _stop(name, pulses))
    pulse.watch(pulses / "celery", pulses / "pool", config.frozen_seconds)
    # The worker without its command line's signal handlers, which wait for the job to end.
    worker = app.WorkController(without_gossip=True, without_mingle=True, without_heartbeat=True)
    worker.start()
    raise SystemExit(worker.exitcode)


def _wait_for_migration(url: str) -> None:
    """Workers may be upgraded first. An older API goes on accepting jobs meanwhile."""
    with connect(url, FOR_EVER) as redis:
        if migration.is_needed(redis):
            log.warning("the stored data has an older format: waiting for an upgraded API")
        while migration.is_needed(redis):
            time.sleep(1)


def _stop(name: str, pulses: Path) -> None:
    """A job may take hours more. End it now, so that another worker can take it."""
    for child in billiard.active_children():
        os.kill(child.pid, signal.SIGKILL)
    shutil.rmtree(pulses, ignore_errors=True)
    try:
        for job_id in Leases(settings.load(), name, retries=1).hand_back():
            log.info("job handed back", extra={"job": job_id})
    except RedisError as error:
        log.warning("Redis is away, so a running job waits for its lease to end: %s", error)
    os._exit(0)
