import pickle
import time
from dataclasses import fields
from datetime import UTC, datetime
from email.utils import formatdate
from itertools import islice
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from tests.report.made import made
from unbraid_client import (
    Client,
    JobFailed,
    Options,
    Refused,
    Standing,
    StillRunning,
    Unreachable,
    answers,
    connection,
)
from unbraid_core import Result
from unbraid_core.simulation import building


@pytest.fixture
def client(service):
    with Client(service.url) as client:
        yield client


@pytest.fixture
def idle(idle_service):
    with Client(idle_service.url, idle_service.key) as client:
        yield client


@pytest.fixture(scope="module")
def schemas(service):
    return service.http.get("/openapi.json").json()["components"]["schemas"]


@pytest.fixture
def pauses(monkeypatch):
    """The client's pauses, which pass on its clock alone."""
    taken = []
    clock = SimpleNamespace(sleep=taken.append, monotonic=lambda: 1 + sum(taken), time=time.time)
    monkeypatch.setattr(connection, "time", clock)
    return taken


class Flaky(httpx.HTTPTransport):
    """Meets each fault in turn. A response stands in for the service; an error loses its answer."""

    def __init__(self, *faults):
        super().__init__()
        self.faults = list(faults)

    def handle_request(self, request):
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, httpx.Response):
            return fault
        answer = super().handle_request(request)
        if fault:
            answer.close()
            raise fault
        return answer


def test_an_array_comes_back_as_arrays_that_explain_it(client, signals):
    seen = []

    result = client.separate(
        signals.T,
        sample_rate=np.float32(50),
        method="pca",
        sources=np.int64(2),
        progress=seen.append,
    )

    explained = result.mixing @ result.means + result.offsets[:, None]
    np.testing.assert_allclose(explained, signals, atol=1e-3)
    assert (result.sample_rate, result.variances, result.modes) == (50, None, [])
    assert seen[-1].progress == 1
    assert seen[-1].finished_at >= seen[-1].created_at
    assert "2 components" in client.report(result.job_id)
    assert len(client.download(result.job_id, "csv").splitlines()) == 401


def test_modes_and_variances_by_default(client):
    record = building(samples=6000)

    result = client.separate(record.signals, sample_rate=record.sample_rate)

    assert result.modes[0].frequency == pytest.approx(record.frequencies[0], rel=0.03)
    assert result.modes[0].shape.shape == (len(record.signals),)
    assert result.variances.shape == result.means.shape == (len(result.sources), 6000)


def test_files_and_their_options(client, files):
    one = client.separate(str(files[0]), method="pca", columns=["floor"], window=(0, 4))
    both = client.separate(files, model={"method": "pca"}, keep="summary")

    assert (one.channels, one.sample_rate) == (["floor"], 50)
    assert one.means.shape[1] in (200, 201)
    assert (len(both.channels), both.means) == (3, None)


def test_none_and_a_mask_are_missing_samples(client, signals):
    masked = np.ma.masked_array(signals)
    masked[0, :40] = np.ma.masked

    for record in (masked, masked.tolist()):
        health = client.separate(record, sources=1, keep="summary").summary["channel_health"]
        assert [channel["missing"] for channel in health] == pytest.approx([0.1, 0, 0])


def test_a_refusal_is_raised_at_once_with_its_cause(client, idle_service, signals, pauses):
    with pytest.raises(Refused, match="9 samples") as short:
        client.submit(signals[:, :9])
    with pytest.raises(Refused, match="sample_rate"):
        client.submit(signals, sampel_rate=50)
    with pytest.raises(Refused, match="key"), Client(idle_service.url, "wrong") as stranger:
        stranger.submit(signals)

    copy = pickle.loads(pickle.dumps(short.value))
    assert (copy.status, copy.code, str(copy)) == (422, "invalid_record", short.value.detail)
    assert pauses == []


def test_a_job_outlasts_a_wait_and_can_be_cancelled_and_deleted(idle, signals):
    when = datetime(2020, 3, 1, tzinfo=UTC)
    with pytest.raises(StillRunning) as waiting:
        idle.separate(signals, timeout=0, metadata={"pier": 2}, recorded_at=when)
    job = waiting.value.job
    assert (job.status, job.metadata, job.recorded_at) == ("queued", {"pier": 2}, when)

    assert idle.cancel(job).status == idle.wait(job.id).status == "cancelled"
    with pytest.raises(JobFailed, match="cancelled"):
        idle.result(job)
    idle.delete(job)
    with pytest.raises(Refused) as gone:
        idle.delete(job)
    assert gone.value.status == 404


def test_a_time_may_come_from_numpy(idle, signals):
    job = idle.submit(signals, recorded_at=np.datetime64("2025-03-01T12:00", "ns"))

    assert job.recorded_at == datetime(2025, 3, 1, 12, tzinfo=UTC)
    idle.delete(job)


def test_lists_every_page(idle, signals):
    began = datetime.now(UTC)
    ids = [idle.cancel(idle.submit(signals[0])).id for _ in range(52)]

    listed = islice(idle.jobs(status="cancelled", finished_after=began), 100)

    assert [job.id for job in listed] == ids[::-1]


@pytest.mark.parametrize("kind", ["array", "files"])
def test_lost_answers_make_one_job(idle_service, idle, signals, files, pauses, kind):
    before = {job.id for job in idle.jobs()}
    transport = Flaky(httpx.ReadError("lost"), httpx.ReadTimeout("late"), httpx.Response(502))

    with Client(idle_service.url, idle_service.key, transport=transport) as flaky:
        job = flaky.submit(signals if kind == "array" else files)
        assert {job.id for job in idle.jobs()} - before == {job.id}
        transport.faults.append(httpx.ReadError("lost"))
        flaky.delete(job)

    assert len(pauses) == 4


def test_own_key_finds_the_first_job(idle, signals):
    first, again = (idle.submit(signals, idempotency_key="Süd, noon.csv") for _ in range(2))

    assert first.id == again.id != idle.submit(signals).id


@pytest.mark.parametrize("as_date", [False, True])
def test_honours_retry_after(service, pauses, as_date):
    header = formatdate(time.time() + 41, usegmt=True) if as_date else "40"
    transport = Flaky(httpx.Response(429, headers={"Retry-After": header}))

    with Client(service.url, transport=transport) as client:
        list(client.jobs(status="failed"))

    assert pauses == [pytest.approx(40, abs=5)]
    assert as_date or pauses[0] >= 40


def test_gives_up_when_its_time_is_spent(service, pauses):
    busy = httpx.Response(503, headers={"Retry-After": "3600"})
    transport = Flaky(busy, *[httpx.ReadError("lost")] * 50)

    with Client(service.url, retry_for=30, transport=transport) as client:
        with pytest.raises(Refused) as refusal:
            client.job("0")
        assert (refusal.value.retry_after, pauses) == (3600, [])
        with pytest.raises(Unreachable):
            client.job("0")

    assert 20 <= sum(pauses) <= 30


@pytest.mark.parametrize(
    ("answer", "schema"),
    [
        (answers.Job, "JobView"),
        (answers.Source, "Source"),
        (answers.Candidate, "Candidate"),
        (answers.Comparison, "ModeComparison"),
        (answers.Window, "Window"),
        (answers.Setup, "Setup"),
        (answers.Pairing, "Pairing"),
        (answers.Result, "Result"),
        (Standing, "Standing"),
    ],
)
def test_an_answer_has_the_fields_that_openapi_gives_it(schemas, answer, schema):
    own = {"job_id", "channels", "sample_rate", "summary"} if answer is answers.Result else set()

    assert {field.name for field in fields(answer)} - own == set(schemas[schema]["properties"])


def test_every_field_of_the_request_is_an_option(schemas):
    options = set(Options.__annotations__) - {"method", "sources"}

    assert options == set(schemas["FormRequest"]["properties"]) - {"file"}


def test_without_takes_sources_out_in_the_layout_given(client, signals):
    result = client.separate(signals.T, method="pca", sources=2)

    assert np.linalg.matrix_rank(result.without(signals, [0]) - result.offsets[:, None], 1e-3) == 1
    np.testing.assert_allclose(result.without(signals.T, [0, 1]).std(0), 0, atol=1e-4)
    with pytest.raises(ValueError, match="2 sources"):
        result.without(signals, 2)
    with pytest.raises(ValueError, match="400 samples"):
        result.without(signals[:, :99], 0)


def test_without_agrees_with_the_core_on_complex_shapes_and_late_channels():
    summary, sketch = made(samples=200)
    summary.channel_health[1] = summary.channel_health[1].model_copy(update={"lag": 0.013})
    means, signals = np.split(np.random.default_rng(0).normal(size=(7, 200)), [3])

    result = answers.Result.of_job("id", summary.model_dump(mode="json"), {"means": means})

    expected = Result(summary, means, None, None, sketch).without(signals, [0, 2])
    np.testing.assert_allclose(result.without(signals, [0, 2]), expected)
