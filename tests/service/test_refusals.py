"""Bad requests are refused clearly, before a job exists and before the memory is spent."""

import io
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests.running import Service, eventually, npy
from tests.service.records import metric, mixed, refused

ROWS = mixed(samples=100).T.tolist()
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """An API that may take 200 MB more than it has. It has no worker, and needs none."""
    settings = {"readers": 1, "reader_memory": "600MB"}
    with Service(tmp_path_factory.mktemp("capped"), workers=0, **settings) as service:
        api = service.child("api")
        _, hard = api.rlimit(psutil.RLIMIT_DATA)
        api.rlimit(psutil.RLIMIT_DATA, (api.memory_info().data + 200 * 10**6, hard))
        yield service
        assert metric(service, "jobs_submitted_total") == 0
        assert not list((service.data_dir / "spool").iterdir())


@pytest.mark.parametrize(
    ("body", "code", "word"),
    [
        ({}, "invalid_request", "signals"),
        ([1, 2], "invalid_request", "signals"),
        ({"signals": []}, "invalid_record", "0 samples"),
        ({"signals": "1,2"}, "invalid_record", "list of numbers"),
        ({"signals": [ROWS[0], ROWS[1][:-1]]}, "invalid_record", "equal length"),
        ({"signals": [ROWS[0], ["1.5"] * 100]}, "invalid_record", "signals[1][0]"),
        ({"signals": [[["x" * 100_000, *[1] * 50_000]]]}, "invalid_record", "two axes"),
        ({"signals": list(range(9))}, "invalid_record", "9 samples"),
        ({"signals": [[None] * 100] * 2}, "invalid_record", "missing"),
        ({"signals": ROWS, "sample_rate": -1}, "invalid_request", "sample_rate: "),
        ({"signals": ROWS, "sample_rate": float("nan")}, "invalid_request", "finite"),
        ({"signals": ROWS, "sample_rate": True}, "invalid_request", "sample_rate: "),
        ({"signals": ROWS, "setups": True}, "invalid_request", "`file` for each"),
        ({"signals": ROWS, "rate": 1}, "invalid_request", "sample_rate"),
        ({"signals": ROWS, "keep": "some"}, "invalid_request", "summary"),
        ({"signals": ROWS, "deadline": 0}, "invalid_request", "deadline"),
        ({"signals": ROWS, "metadata": {"a": "b" * 20_000}}, "invalid_request", "16,000"),
        ({"signals": ROWS, "metadata": {"a": float("inf")}}, "invalid_request", "metadata"),
        ({"signals": ROWS, "model": {"method": "magic"}}, "invalid_spec", "half-avae"),
        ({"signals": ROWS, "model": {"soruces": 3}}, "invalid_spec", "sources"),
        ({"signals": ROWS, "model": {"sources": 65}}, "invalid_spec", "1 to 64"),
        ({"signals": ROWS, "model": {"from_job": "x:input"}}, "invalid_spec", "no job"),
        ({"signals": ROWS, "model": {"band": [2, 3]}}, "invalid_spec", "nothing above"),
    ],
)
def test_a_bad_body_is_told_its_fault(capped, body, code, word):
    reply = capped.http.post("/separate", content=json.dumps(body), headers=JSON)

    refused(reply, 422, code, word)
    assert str(ROWS[0][0])[:8] not in reply.text


@pytest.mark.parametrize(
    "content", [b"", b'{"signals": [[1, 2', bytes(range(128, 256)), b"[" * 100_000]
)
def test_what_is_not_json_is_a_400(capped, content):
    refused(capped.http.post("/separate", content=content, headers=JSON), 400, "malformed_request")


def test_a_bad_form_is_told_its_fault(capped):
    http, form = capped.http, {"Content-Type": "multipart/form-data; boundary=x"}
    part = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n1,2'
    twice = {"files": {"file": npy(mixed())}, "data": {"keep": ["all", "all"]}}

    refused(http.post("/separate", content=part, headers=form), 400, "malformed_request", "cut off")
    refused(http.post("/separate", content=b"?", headers=form), 400, "malformed_request")
    refused(http.post("/separate", files={"record": b"1,2"}), 422, "invalid_request", "`file`")
    refused(http.post("/separate", **twice), 422, "invalid_request", "twice")
    refused(http.post("/separate", data={"a": 1}), 415, "unsupported_media_type")
    refused(capped.submit(mixed(), model="{sources: 3}"), 400, "malformed_request", "model")
    refused(capped.submit(mixed().astype(object)), 422, "invalid_record", "pickle")
    refused(capped.submit(("a.pdf", b"%PDF-1.4")), 415, "unsupported_format", "a.pdf")
    refused(capped.submit(mixed(), {"Idempotency-Key": "k" * 300}), 422, "invalid_request")


def test_unknown_routes_and_jobs(capped):
    refused(capped.http.get("/nowhere"), 404, "not_found")
    refused(capped.http.get("/separate"), 405, "method_not_allowed")
    refused(capped.http.get("/jobs/none"), 404, "job_not_found")
    refused(capped.http.get("/readyz"), 503, "no_worker")


def test_sizes_past_the_limits_are_refused(capped):
    header = io.BytesIO()
    shape = {"descr": "<f8", "fortran_order": False, "shape": (60_000_000, 2)}
    np.lib.format.write_array_header_1_0(header, shape)
    long = mixed(samples=800_000, channels=1).astype(np.float32)
    endless = (b" " * 10**6 for _ in range(65))

    refused(capped.submit(("a.npy", header.getvalue())), 413, "too_large", "100,000,000")
    refused(capped.submit(mixed(samples=600, channels=257)), 413, "too_large", "256")
    refused(capped.submit(long, model={"sources": 64}), 413, "too_large", "keep")
    endless_fit = {"method": "tcl", "depth": 64, "restarts": 64, "steps": 1_000_000}
    refused(capped.submit(mixed(), model=endless_fit), 413, "too_large", "model.steps")
    refused(capped.submit([("a.csv", b"1")] * 300), 413, "too_large", "fewer files")
    refused(capped.http.post("/separate", content=endless, headers=JSON), 413, "too_large", "64 MB")


def test_an_upload_declared_too_large_is_refused_before_it_is_sent(capped):
    with socket.create_connection(("127.0.0.1", capped.port), timeout=60) as connection:
        connection.sendall(
            b"POST /separate HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2000000000\r\n"
            b"Content-Type: multipart/form-data; boundary=x\r\n\r\n"
        )
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_body_that_swells_kills_only_its_reader(capped):
    swelling = b'{"signals": [' + b"[]," * 15_000_000 + b"[]]}"
    api = capped.child("api")

    reply = capped.http.post("/separate", content=swelling, headers=JSON)

    refused(reply, 413, "too_large", "memory")
    refused(capped.submit(("a.pdf", b"%PDF-1.4")), 415, "unsupported_format")
    assert capped.child("api") == api


def test_a_reader_that_hangs_holds_up_nobody_else(capped):
    capped.submit(("a.pdf", b"%PDF-1.4"))
    (reader,) = capped.child("api").children()
    reader.suspend()
    with ThreadPoolExecutor(1) as pool:
        stuck = pool.submit(capped.submit, ("a.pdf", b"%PDF-1.4"))
        eventually(lambda: list((capped.data_dir / "spool").iterdir()))

        refused(capped.submit(mixed(samples=9)), 422, "invalid_record")
        assert not stuck.done()
        reader.kill()

    refused(stuck.result(), 413, "too_large", "crashed")
