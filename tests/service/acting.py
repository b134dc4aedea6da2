"""Tests that play the part of a worker, or of an API with other settings."""

import asyncio
import functools
from dataclasses import replace

import numpy as np

from tests.service.records import QUICK, mixed
from unbraid_core import Spec, make_record, separate
from unbraid_store.job import JobOptions, Submission
from unbraid_store.jobs import Jobs
from unbraid_store.leases import Leases
from unbraid_store.settings import Settings


def worker(api, lease_seconds=600):
    return Leases(Settings(redis_url=api.redis_url, lease_seconds=lease_seconds), "worker", 2)


def solve(leases, lease):
    return separate(leases.input(lease)[0][0], lease.job.spec, device="cpu")


@functools.cache
def small():
    return separate(make_record(mixed()), Spec(**QUICK), device="cpu")


def result_of(megabytes, seed=0):
    """A result whose means are that large, and cannot be packed smaller."""
    means = np.random.default_rng(seed).random((2, int(megabytes * 125_000)), np.float32)
    summary = small().summary.model_copy(deep=True)
    summary.diagnostics.samples = means.shape[1]
    return replace(small(), means=means, summary=summary)


def submit_with(api, deadline=None, **settings):
    """Submit as an API with other settings would."""

    async def submit():
        jobs = Jobs(Settings(redis_url=api.redis_url, **settings))
        try:
            return await jobs.submit(
                "a",
                Submission(
                    (make_record(mixed()),), JobOptions(model=Spec(**QUICK), deadline=deadline)
                ),
            )
        finally:
            await jobs.close()

    return {"id": asyncio.run(submit()).id}
