"""Where a baseline lies in Redis, and its history's entries as they are stored.

A member of a history is 16 digits that say when its record arrived, a tag, and the entry as
compressed JSON. The tag is the record's digest and a digit for how it counts. Format 1 had no tag.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote, unquote

import orjson

from unbraid_core.monitoring.observation import Entry, digest_of
from unbraid_store.connection import key
from unbraid_store.job import EPOCH, MICROSECOND

TIME_DIGITS = 16
COUNTS_AS = {"ok": b"0", "changed": b"1", "unknown": b"2", "adopted": b"3"}
# The first byte of zlib's output, which is no hexadecimal digit.
COMPRESSED = b"x"
# What every entry holds, so that none stores it again. Stored entries need it as it is: never edit.
COMMON_TEXT = (
    b'{"recorded_at":"2025-01-01T00:00:00Z","job":null,"conditions":{"temperature":"unit":"Hz",'
    b'"channels":{"modes":[{"frequency":"frequency_sd":0.00,"damping_ratio":0.0,"shape":[1.0,'
    b'"phases":[0.0,"confidence":1.0,"explained_variance":0.,"mode_id":null},{"frequency":'
    b'"verdict":"ok","comparison":[{"mode_id":"m1","source":0,"expected_frequency":,'
    b'"frequency_shift":-0.00,"damping_shift":-0.,"mac":0.99,"changed":false,"cause":null,'
    b'"moved_channels":[],"frequency":,"low":,"high":},{"mode_id":"m"warnings":[],"new_modes":[]}'
)


def baseline_key(owner: str, name: str) -> str:
    """Quoted, a name has no colon, so it cannot reach into another key."""
    return key("baseline", owner, quote(name, safe=""))


def owner_and_name(base: bytes) -> tuple[str, str]:
    *_, owner, name = base.decode().split(":")
    return owner, unquote(name)


def job_list_key(owner: str, name: str) -> str:
    return key("list", owner, "baseline", quote(name, safe=""))


def score(time: datetime) -> str:
    """As text, since Lua would write a number of this size with too few digits."""
    return str((time - EPOCH) // MICROSECOND)


def moment(microseconds: bytes | str) -> datetime:
    return EPOCH + int(microseconds) * MICROSECOND


def stretch(first: datetime | None, last: datetime | None) -> tuple[str, str]:
    return score(first) if first else "-inf", score(last) if last else "+inf"


def stamp(received_at: datetime) -> bytes:
    return score(max(received_at, EPOCH)).zfill(TIME_DIGITS).encode()


def pack(entry: Entry) -> bytes:
    """A member, but for its time of arrival."""
    digest = entry.digest or _digest_by_date(entry.recorded_at)
    tag = digest.encode() + COUNTS_AS["adopted" if entry.adopted else entry.verdict]
    text = entry.model_dump_json(exclude={"received_at", "digest", "adopted"})
    packer = zlib.compressobj(9, zdict=COMMON_TEXT)
    return tag + packer.compress(text.encode()) + packer.flush()


def unpack(member: bytes) -> dict[str, Any]:
    """An `Entry` as plain data: checking each would make a long history slow."""
    start = member.index(COMPRESSED)
    entry = orjson.loads(zlib.decompressobj(zdict=COMMON_TEXT).decompress(member[start:]))
    digest, counts_as = member[TIME_DIGITS:start][:-1], member[TIME_DIGITS:start][-1:]
    return entry | {
        "received_at": moment(member[:TIME_DIGITS]),
        "digest": digest.decode() or _digest_by_date(datetime.fromisoformat(entry["recorded_at"])),
        "adopted": counts_as == COUNTS_AS["adopted"],
    }


def as_adopted(member: bytes) -> bytes:
    tag = unpack(member)["digest"].encode() + COUNTS_AS["adopted"]
    return member[:TIME_DIGITS] + tag + member[member.index(COMPRESSED) :]


def _digest_by_date(recorded_at: datetime) -> str:
    """Format 1 kept one record for each time, so there the time tells records apart."""
    return digest_of([score(recorded_at).encode()])


@dataclass(frozen=True)
class Compared:
    """A job's entries for a history, and the baseline that they were compared with."""

    base: str
    origin: str
    entries: Sequence[Entry]

    @property
    def terms(self) -> dict[str, Any]:
        times = [score(entry.recorded_at) for entry in self.entries]
        return {"base": self.base, "origin": self.origin, "times": times}

    @property
    def rest(self) -> list[bytes]:
        return list(map(pack, self.entries))
