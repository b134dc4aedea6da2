import numpy as np
import pytest

from tests.running import Service


@pytest.fixture(scope="session")
def idle_service(tmp_path_factory):
    """A service with keys and no worker, so that its jobs stay queued."""
    keys = {"api_keys": "north:north-key-0123456789", "key": "north-key-0123456789"}
    with Service(tmp_path_factory.mktemp("idle"), workers=0, **keys) as running:
        running.key = keys["key"]
        yield running


@pytest.fixture
def signals():
    """Three channels that hold two sources."""
    return [[1, 0.5], [0.3, 1], [1, -1]] @ np.random.default_rng(0).normal(size=(2, 400))


@pytest.fixture
def files(tmp_path, signals):
    """The same record in two files, at 50 Hz."""
    table = np.vstack([np.arange(400) / 50, signals]).T
    for name, columns, header in (("a", [0, 1, 2], "roof,floor"), ("b", [0, 3], "base")):
        path = tmp_path / f"{name}.csv"
        np.savetxt(path, table[:, columns], delimiter=",", header=f"time,{header}", comments="")
    return [tmp_path / "a.csv", tmp_path / "b.csv"]
