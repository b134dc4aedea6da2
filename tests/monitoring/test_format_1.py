"""Baselines, histories and exports as the first release wrote them."""

import json
import zlib

from tests.monitoring.site import hour
from unbraid_store import entries, histories

ADDED = {
    *("expected_every", "webhook_url", "geometry", "terms", "dropped", "columns", "level"),
    *("lagged", "macs", "explained_variance", "confidence", "cause", "moved_channels"),
    *("digest", "received_at"),
}


def in_format_1(value):
    if isinstance(value, list):
        return list(map(in_format_1, value))
    if not isinstance(value, dict):
        return value
    kept = {name: in_format_1(each) for name, each in value.items() if name not in ADDED}
    return kept | ({"format": 1} if "format" in kept else {})


def old_export(site):
    site.learn(persistence=2)
    for at, shift in enumerate([0, -0.03, -0.03, -0.03]):
        site.run("tower", at, shifts=shift)
    return in_format_1(site.baselines.get("tower", history=True))


def test_an_export_imports_once_however_often_it_is_sent(site):
    exported = old_export(site)

    for _ in range(2):
        imported = site.baselines.restore("copy", exported)

    assert (imported["state"], imported["since"]) == ("changed", "2024-01-01T01:00:00Z")
    assert in_format_1(site.baselines.history("copy")) == exported["history"]
    assert not site.run("copy", 4).changed


def test_the_migration_keeps_which_entries_were_adopted(site):
    history, redis = old_export(site)["history"], site.service.redis()
    base = entries.baseline_key("a", "tower")
    redis.delete(f"{base}:history", f"{base}:digests", f"{base}:pending")
    redis.hdel(base, "standing", "evidence", "turn")
    redis.hset(base, "persistence", 2)
    for at, entry in enumerate(history):
        text = json.dumps({name: each for name, each in entry.items() if name != "adopted"})
        redis.zadd(
            f"{base}:history", {b"0" * 16 + zlib.compress(text.encode()): entries.score(hour(at))}
        )
    # Adopting the second and third left the first's mark, removed theirs, and marked the third ok.
    for verdict, at in (("ok", 0), ("ok", 2), ("changed", 3)):
        redis.zadd(f"{base}:{verdict}", {entries.score(hour(at)): entries.score(hour(at))})

    for _ in range(2):
        histories.migrate(redis)

    assert [each["adopted"] for each in site.baselines.history("tower")] == [
        False,
        True,
        True,
        False,
    ]
    assert (site.state(), site.standing().changed_in_a_row) == ("ok", 1)
    assert not redis.exists(f"{base}:ok", f"{base}:changed")
