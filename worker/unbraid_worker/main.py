"""The Celery worker. It holds one pool process, which alone loads torch and runs jobs."""

import logging
import os
import secrets
import signal

import billiard
from redis import RedisError

from unbraid_store import process, settings
from unbraid_store.leases import Leases
from unbraid_worker.broker import celery_app

log = logging.getLogger("unbraid.worker")


def run(device: str = "auto") -> None:
    """Work until SIGTERM or Ctrl-C."""
    process.log_as_json()
    billiard.get_logger().propagate = True
    name = secrets.token_hex(8)
    app = celery_app(settings.load().url)
    # The pool process is a fresh interpreter, which gets this app's configuration and no more.
    app.conf.imports = ["unbraid_worker.tasks"]
    app.conf.unbraid = {"worker": name, "device": device, "parent": os.getpid()}
    app.set_default()
    # Celery's tracker frees our semaphore when we go, and would say so in plain text.
    filters = (os.environ.get("PYTHONWARNINGS"), "ignore:semaphore_tracker:UserWarning")
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, filters))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: _stop(name))
    # The worker without its command line's signal handlers, which wait for the job to end.
    worker = app.WorkController(without_gossip=True, without_mingle=True, without_heartbeat=True)
    worker.start()
    raise SystemExit(worker.exitcode)


def _stop(name: str) -> None:
    """A job may take hours more. End it now, so that another worker can take it."""
    for child in billiard.active_children():
        os.kill(child.pid, signal.SIGKILL)
    try:
        for job_id in Leases(settings.load(), name, retries=1).hand_back():
            log.info("job handed back", extra={"job": job_id})
    except RedisError as error:
        log.warning("Redis is away, so a running job waits for its lease to end: %s", error)
    os._exit(0)
