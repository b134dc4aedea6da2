"""A real API and Redis, with a worker's real steps around planted modes in place of a fit."""

import itertools
from dataclasses import replace
from datetime import timedelta
from functools import cache

from tests.monitoring.planted import START, Structure
from tests.service.records import QUICK, mixed
from unbraid_client import Client
from unbraid_core import Spec, make_record, separate
from unbraid_core.types.result import Source
from unbraid_store.leases import Leases
from unbraid_store.settings import Settings
from unbraid_worker.watching import Watch

KEY, OTHER_KEY = "a" * 32, "b" * 32
SIGNALS = mixed(samples=64, channels=3)
RECORD = {"sample_rate": 50, "channels": ["a", "b", "c"]}
MODE = {"kind": "mode", "prior": None, "explained_variance": 0.05}


def hour(count):
    return START + timedelta(hours=count)


@cache
def _blank():
    return separate(make_record(SIGNALS, **RECORD), Spec(**QUICK), keep="summary", device="cpu")


class Site:
    def __init__(self, service):
        self.service, self.http, self.structure = service, service.http, Structure()
        self.client = Client(service.url, KEY, retry_for=0)
        self.baselines, self.leases = self.client.baselines, self.worker(600)
        self._records = itertools.count(1)

    def worker(self, lease_seconds):
        settings = Settings(redis_url=self.service.redis_url, lease_seconds=lease_seconds)
        return Leases(settings, "worker", 2)

    def submit(self, baseline=None, at=None, record=None, **fields):
        """The same `record`, a number, gives the same samples."""
        time = None if at is None else hour(at)
        signals = SIGNALS + (record or 1000 + next(self._records))
        return self.client.submit(
            signals, baseline=baseline, recorded_at=time, keep="summary", **RECORD | fields
        )

    def solve(self, lease, **planted):
        """What `succeed` takes."""
        modes = self.structure.observation(**planted).modes
        sources = [Source(**dict(m) | MODE) for m in modes]
        health = [each.model_copy(update={"rms": 1}) for each in _blank().summary.channel_health]
        found = {"sources": sources, "length_scales": [None] * len(modes), "warnings": []}
        summary = _blank().summary.model_copy(update=found | {"channel_health": health})
        watch = Watch(self.leases, lease.job, self.leases.input(lease)[0][0])
        return watch.compare(replace(_blank(), summary=summary))

    def run(self, baseline=None, at=None, conditions=None, record=None, **planted):
        job, lease = self.submit(baseline, at, record, conditions=conditions), self.leases.claim()
        assert self.leases.succeed(lease, *self.solve(lease, **planted))
        return self.client.result(job)

    def learn(self, name="tower", count=6, conditions=lambda n: None, **settings):
        results = [self.run(at=-1 - n, conditions=conditions(n)) for n in range(count)]
        return self.baselines.learn(name, results, **settings)

    def standing(self, name="tower"):
        return self.baselines.standing(name)

    def state(self, name="tower"):
        return self.baselines.standing(name).state

    def verdicts(self, name="tower", *between):
        return [entry["verdict"] for entry in self.baselines.history(name, *between)]
