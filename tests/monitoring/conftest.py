import pytest

from tests.monitoring.site import KEY, OTHER_KEY, Site
from tests.running import Service


@pytest.fixture(scope="session")
def keyed(tmp_path_factory):
    settings = {"api_keys": f"a:{KEY},b:{OTHER_KEY}", "lease_seconds": 1}
    with Service(tmp_path_factory.mktemp("monitoring"), 0, KEY, **settings) as service:
        yield service


@pytest.fixture
def site(keyed):
    """An empty service, for which the test plays the worker."""
    keyed.redis().flushall()
    site = Site(keyed)
    with site.client:
        yield site
