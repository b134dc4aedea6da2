"""What any release stored must open in every later version."""

import shutil

import numpy as np
import pytest

from tests.running import Service, eventually
from tests.service.records import QUICK, metric, mixed
from tests.service.stored_formats import BEAM, beam, folder_of
from unbraid_core import separate
from unbraid_store import migration
from unbraid_store.archiver import Archiver
from unbraid_store.connection import FORMAT
from unbraid_store.leases import Leases
from unbraid_store.settings import Settings
from unbraid_worker.watching import Watch


@pytest.fixture(scope="module", params=range(1, FORMAT + 1))
def api(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.copytree(folder_of(request.param), folder / "data")
    with Service(folder, workers=0) as service:
        service.stored = service.http.get("/jobs").json()["jobs"]
        yield service


def work(api):
    leases = Leases(Settings(redis_url=api.redis_url, lease_seconds=600), "worker", 2)
    for lease in iter(leases.claim, None):
        (record,), model = leases.input(lease)
        result = separate(record, lease.job.spec, model=model, device="cpu")
        assert leases.succeed(lease, *Watch(leases, lease.job, record).compare(result))


def test_a_migration_that_was_cut_short_is_finished(api):
    redis, held = api.redis(), metric(api, "store_input_bytes")
    assert int(redis.get("unbraid:format")) == FORMAT

    redis.set("unbraid:migrating", 1)

    eventually(lambda: not migration.is_needed(redis))
    assert metric(api, "store_input_bytes") == held > 1000
    assert metric(api, "store_reserved_bytes") == 0
    assert float(redis.hget(f"unbraid:job:{api.stored[0]['id']}", "most_seconds")) == 3600


def test_every_result_moves_to_the_archive_and_reads_the_same(api):
    Archiver(api.redis()).make_room(10**9)

    eventually(lambda: not api.redis().keys("unbraid:job:*:model"))
    assert len(api.stored) == 9
    assert api.http.get("/jobs").json()["jobs"] == api.stored


def test_a_job_that_ended_and_one_that_waited(api):
    (waiting, done, *_), signals = api.stored, mixed(1, samples=64)
    assert waiting["status"] == "queued"

    work(api)

    for job in (done, waiting):
        result = api.result(job).json()
        rebuilt = np.array(result["mixing"]) @ result["means"] + np.c_[result["offsets"]]
        np.testing.assert_allclose(rebuilt.T, signals, atol=1e-3)
    assert api.http.get(f"/jobs/{done['id']}/report").status_code == 200
    assert done["metadata"] == {"bridge": 12}
    again = api.submit(signals, {"Idempotency-Key": "one"}, model=QUICK, metadata={"bridge": 12})
    assert again.json()["id"] == done["id"]


def test_a_half_avae_model_still_applies(api):
    fitted, made = api.stored[-1], beam(99)

    job = api.submit(made.signals, **BEAM | {"keep": "all"}, model={"from_job": fitted["id"]})
    work(api)

    result = api.result(job.json()).json()
    assert np.corrcoef(result["means"][:2], made.responses).diagonal(2).min() > 0.98
    before, after = ([s["frequency"] for s in r["sources"]] for r in (fitted["summary"], result))
    assert before == after
    assert api.http.get(f"/jobs/{fitted['id']}/report").status_code == 200


def test_a_baseline_and_its_history_go_on(api):
    assert api.http.get("/baselines/beam").json()["state"] == "changed"

    job = api.submit(beam(8).signals, **BEAM, baseline="beam", conditions={"temperature": 1}).json()
    work(api)

    assert [m["source"] for m in api.job(job)["summary"]["comparison"]] == [0, 1]
    history = api.http.get("/baselines/beam/history").json()["history"]
    assert [entry["verdict"] for entry in history] == ["ok", "changed", "ok"]
    assert len(api.http.get("/jobs?baseline=beam").json()["jobs"]) == 3
    assert "3 records" in api.http.get("/baselines/beam/report").text
    day = dict.fromkeys(("from", "to"), history[0]["recorded_at"])
    assert len(api.http.post("/baselines/beam/healthy", json=day).json()["records"]) == 6
