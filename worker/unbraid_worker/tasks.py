"""The one Celery task, and the start of the pool process that runs it."""

import functools
import logging
import multiprocessing
import os
from typing import TYPE_CHECKING, Any

from celery import current_app, shared_task, signals

from unbraid_store import process, settings
from unbraid_store.connection import WAKE_TASK
from unbraid_worker import pulse

if TYPE_CHECKING:
    from unbraid_worker.runner import Runner

log = logging.getLogger("unbraid.worker")


@shared_task(name=WAKE_TASK)
def take_jobs() -> None:
    _runner().drain()


@signals.setup_logging.connect
def _set_up_logging(**_: Any) -> None:
    process.log_as_json()


@signals.worker_process_init.connect
def _start_pool_process(**_: Any) -> None:
    options = current_app.conf.unbraid
    process.follow_parent(options["parent"])
    process.volunteer_for_oom_killer()
    process.log_as_json()
    # Celery marks it a daemon, which may have no children. Those of the core end with it.
    multiprocessing.current_process().daemon = False
    try:
        _runner()
        pulses = options["pulses"]
        pulse.watch(pulses / "pool", pulses / "celery", settings.load().frozen_seconds)
    except Exception:
        # Celery would carry on with a process that can run nothing.
        log.exception("the worker cannot start")
        os._exit(1)


@functools.cache
def _runner() -> "Runner":
    from unbraid_worker.runner import Runner  # loads torch, which Celery's own process never needs

    options = current_app.conf.unbraid
    return Runner(settings.load(), options["worker"], options["device"])
