import pytest

from tests.running import Service


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One real service with one warm worker and no keys, shared by every test. Do it no harm."""
    with Service(tmp_path_factory.mktemp("service")) as running:
        yield running
