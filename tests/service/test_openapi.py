"""Generated requests: no 500, and every answer as our own OpenAPI document says."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.service.records import QUICK, mixed

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
MODES = list(schemathesis.GenerationMode)


@pytest.fixture(scope="module")
def operations(service):
    schema = schemathesis.openapi.from_dict(service.http.get("/openapi.json").json())
    return [found.ok() for found in schema.get_all_operations()]


@pytest.mark.parametrize("mode", MODES)
def test_generated_requests(service, operations, mode):
    for operation in operations:
        if mode.is_negative and not (operation.body or operation.query):
            continue

        @settings(
            max_examples=25 if operation.body else 8,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(generation_mode=mode))
        def check(case):
            case.call_and_validate(base_url=service.url, checks=CHECKS, proxies={"http": ""})

        check()


def test_answers_about_a_real_job_match_the_document(service, operations):
    job = service.separate(mixed(), model={"sources": 2})
    service.separate(mixed(), model=QUICK)
    about_a_job = [operation for operation in operations if "{id}" in operation.path]

    for operation in sorted(about_a_job, key=lambda operation: operation.method == "delete"):
        case = operation.Case(path_parameters={"id": job["id"]})
        reply = case.call_and_validate(base_url=service.url, checks=CHECKS, proxies={"http": ""})
        assert reply.status_code < 300
    assert len(about_a_job) == 5
