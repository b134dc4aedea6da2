"""A long upload with `every`, through a real worker."""

from datetime import UTC, datetime, timedelta

import numpy as np

from tests.service.stored_formats import BEAM, beam
from unbraid_client import Client

START = datetime(2025, 5, 1, tzinfo=UTC)


def test_each_window_is_a_healthy_record_and_an_entry_of_the_history(service):
    def upload(seeds, stiffnesses, **fields):
        parts = [beam(*each).signals for each in zip(seeds, stiffnesses, strict=True)]
        return service.separate(np.hstack(parts), **BEAM, every=75, **fields)

    geometry = {
        "points": {"a": [0, 0, 0]},
        "sensors": {"middle": {"point": "a", "direction": [0, 0, 1]}},
    }
    healthy = upload(range(6), [1] * 6, geometry=geometry)
    with Client(service.url) as client:
        made = client.baselines.learn("long", [healthy["id"]], persistence=2)
        fields = {"baseline": "long", "recorded_at": START.isoformat()}
        windows = upload([6, 7, 8], [1, 0.7, 0.7], **fields)["summary"]["windows"]
        fields["recorded_at"] = (START + timedelta(seconds=150)).isoformat()
        upload([8], [0.7], **fields)

        history, standing = client.baselines.history("long"), client.baselines.standing("long")

    assert (len(made["records"]), made["geometry"]["points"]) == (6, geometry["points"])
    assert [any(mode["changed"] for mode in w["comparison"]) for w in windows] == [
        False,
        True,
        True,
    ]
    assert [entry["verdict"] for entry in history] == ["ok", "changed", "changed"], "one came twice"
    assert (standing.state, standing.since) == ("changed", START + timedelta(seconds=75))
