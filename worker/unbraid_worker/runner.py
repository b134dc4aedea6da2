"""Take a lease, run the core, save."""

import errno
import gc
import logging
import os
import time
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import torch
from redis import RedisError

from unbraid_core import devices
from unbraid_core.errors import UnbraidError
from unbraid_core.pipeline.run import run
from unbraid_core.pipeline.separate import separate
from unbraid_core.types.record import make_record
from unbraid_store.leases import Lease, Leases
from unbraid_store.settings import Settings
from unbraid_worker import memory
from unbraid_worker.heartbeat import Attempt, Heartbeat
from unbraid_worker.watching import Watch

log = logging.getLogger("unbraid.worker")

INTERNAL_ERROR = (
    "The worker met an error of its own ({}). The service's log has the details under this "
    "job's id. Try another seed or method."
)


class Runner:
    """Warm by the time that it is made, and only then counted by /readyz."""

    def __init__(self, settings: Settings, name: str, device: str) -> None:
        self._settings, self._leases, self._device = settings, Leases(settings, name), device
        self._threads = torch.get_num_threads()
        self._where = devices.resolve(device)
        self._warm_up()
        self._heartbeat = Heartbeat(self._leases, settings.alive_file)
        log.info("worker ready", extra={"device": str(self._where), "threads": self._threads})

    def _warm_up(self) -> None:
        """Load the code and plan the transforms that the first job would otherwise wait for."""
        noise = np.random.default_rng(0).standard_normal((2, 512))
        record = make_record(noise + np.sin(np.arange(512) * [[0.3], [0.8]]))
        for device in {self._device, str(self._where)} if self._where.type == "cuda" else {"cpu"}:
            try:
                separate(record, device=device)
            except Exception:
                log.exception("the warm-up failed")
        # Torch's many objects would otherwise be walked by every full collection.
        gc.collect()
        gc.freeze()

    def drain(self) -> None:
        """Run jobs until none waits."""
        while lease := self._leases.claim():
            began = time.perf_counter()
            facts = {"job": lease.job.id, "owner": lease.job.owner, "attempt": lease.job.attempts}
            log.info("job started", extra=facts)
            if "OMP_NUM_THREADS" not in os.environ:
                torch.set_num_threads(max(1, self._threads // lease.workers_here))
            with self._heartbeat.keeping(lease) as attempt, memory.capped(self._settings, lease):
                outcome = self._attempt(attempt)
            seconds = round(time.perf_counter() - began, 4)
            log.info("job ended", extra=facts | {"outcome": outcome, "seconds": seconds})
            self._free_gpu()

    def _attempt(self, attempt: Attempt) -> str:
        lease = attempt.lease
        try:
            return "succeeded" if self._run(attempt) else "stopped"
        except UnbraidError as error:
            return error.code if self._leases.fail(lease, error.code, str(error)) else "stopped"
        except Exception as error:
            return self._survive(lease, error)

    def _run(self, attempt: Attempt) -> bool:
        job = attempt.lease.job
        records, model = self._leases.input(attempt.lease)
        watch = Watch(self._leases, job, records[0])
        result = run(
            records,
            job.options,
            attempt.progress,
            device=self._device,
            model=model,
            expected_frequencies=watch.frequencies,
            needs_modes=job.baseline is not None,
        )
        del records
        return self._leases.succeed(attempt.lease, *watch.compare(result))

    def _survive(self, lease: Lease, error: Exception) -> str:
        log.error("job met an error", exc_info=error, extra={"job": lease.job.id})
        if _out_of_memory(error):
            self._leases.retry(lease, "out_of_memory", "The worker ran out of memory.")
            return "out_of_memory"
        if isinstance(error, RedisError):
            self._leases.retry(lease, "result_lost", "Redis would not take the result.")
            return "result_lost"
        if isinstance(error, BrokenProcessPool):
            self._leases.retry(lease, "worker_lost", "A process was killed while it ran this job.")
            return "worker_lost"
        if isinstance(error, torch.AcceleratorError):
            # After such an error, CUDA is of no more use to this process.
            self._leases.retry(lease, "worker_lost", "The GPU failed while it ran this job.")
            os._exit(1)
        self._leases.fail(lease, "internal_error", INTERNAL_ERROR.format(type(error).__name__))
        return "internal_error"

    def _free_gpu(self) -> None:
        if torch.cuda.is_initialized():
            gc.collect()
            torch.cuda.empty_cache()


def _out_of_memory(error: Exception) -> bool:
    # Torch's CPU allocator raises a plain RuntimeError, which quotes the system's own words.
    on_cpu = isinstance(error, RuntimeError) and os.strerror(errno.ENOMEM) in str(error)
    return on_cpu or isinstance(error, MemoryError | torch.OutOfMemoryError)
