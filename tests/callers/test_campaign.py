"""A campaign and windows, through the client and a real service."""

import json

import pytest
import pyuff

from tests.campaign import bridge
from unbraid_client import Client, Refused
from unbraid_core.types.result import Summary


@pytest.fixture(scope="module")
def client(service):
    with Client(service.url) as client:
        yield client


@pytest.fixture
def setups(tmp_path):
    paths = [tmp_path / f"{name}.csv" for name in ("west", "middle", "east")]
    for path, record in zip(paths, bridge.setups(), strict=True):
        path.write_bytes(bridge.as_csv(record))
    return paths


def test_set_ups_with_a_geometry_and_a_model(client, setups, tmp_path):
    (geometry := tmp_path / "geometry.json").write_text(json.dumps(bridge.GEOMETRY))

    result = client.separate(
        setups, setups=True, sample_rate=40, geometry=geometry, reference_modes=bridge.MODEL
    )

    assert bridge.macs(Summary(**result.summary)).min() > 0.99
    assert [each.name for each in result.setups] == [path.name for path in setups]
    assert [pair.source for pair in result.pairing] == [0, 1, 2]
    assert result.pairing[0].frequency_shift == pytest.approx(1 / 1.1 - 1, abs=0.01)
    assert json.loads(client.download(result.job_id, "json"))["means"] is None
    assert "west.csv" in client.report(result.job_id)
    (tmp_path / "modes.uff").write_bytes(client.download(result.job_id, "uff"))
    assert pyuff.UFF(str(tmp_path / "modes.uff")).get_set_types().tolist().count(55) == 3
    with pytest.raises(Refused, match="no samples"):
        client.download(result.job_id, "wav")
    with pytest.raises(Refused, match="no one model"):
        client.submit(setups[0], sample_rate=40, model={"from_job": result.job_id})


def test_set_ups_as_arrays_with_their_names(client):
    records = bridge.setups()[:2]
    signals, names = [each.signals for each in records], [each.channels for each in records]

    result = client.separate(signals, setups=True, channels=names, sample_rate=40)

    assert result.channels == ["p1", "p6", "p0", "p2", "p3", "p4"]
    assert len(result.modes) == 3


def test_a_channel_or_a_point_that_does_not_exist_is_named(client, setups):
    astray = bridge.GEOMETRY | {"lines": [["p0", "pier"]]}

    for geometry, name in ((bridge.GEOMETRY, "'p3'"), (astray, "'pier'")):
        with pytest.raises(Refused, match=name) as refusal:
            client.submit(setups[0], geometry=geometry)
        assert refusal.value.status == 422


def test_windows_come_back_with_their_modes(client):
    record = bridge.setup(0, [1, 6], samples=4800)

    result = client.separate(record.signals, sample_rate=40, every=60, recorded_at="2025-03-01")

    assert [(w.start, w.recorded_at.minute, len(w.modes)) for w in result.windows] == [
        (0, 0, 3),
        (60, 1, 3),
    ]
