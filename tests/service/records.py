"""Small records, and models that take no time or all the time."""

import numpy as np

from tests.running import eventually

QUICK = {"method": "pca"}
ENDLESS = {"method": "vae", "steps": 1_000_000, "restarts": 1}


def mixed(seed=0, samples=600, channels=2):
    """(samples, channels), with an offset that tells one seed's result from another's."""
    rng = np.random.default_rng(seed)
    signals = rng.standard_normal((samples, channels)) @ rng.uniform(0.5, 2, (channels, channels))
    return signals - signals.mean(0) + seed


def refused(reply, status, code, *words):
    assert (reply.status_code, reply.json().get("code")) == (status, code), reply.text
    assert reply.headers["Content-Type"] == "application/problem+json"
    detail = reply.json()["detail"]
    assert 15 < len(detail) < 1000
    for word in words:
        assert word in detail


def running(service, job, attempts=1):
    """The job, once a worker is on it for at least that attempt."""

    def look():
        now = service.job(job)
        assert now["finished_at"] is None, now
        return now["status"] == "running" and now["attempts"] >= attempts and now

    return eventually(look)


def cancel(service, job):
    return service.http.post(f"/jobs/{job['id']}/cancel").raise_for_status().json()


def metric(service, name):
    lines = service.http.get("/metrics").raise_for_status().text.splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(f"unbraid_{name} "))
