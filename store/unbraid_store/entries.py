"""Where a baseline lies in Redis, and its history's entries as they are stored."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote

from unbraid_core.monitoring.observation import Entry, State
from unbraid_store.connection import key
from unbraid_store.job import EPOCH, MICROSECOND

# A record that is dated further ahead than this comes from a wrong clock.
AHEAD_SECONDS = 86400
# A member of a history starts with the time at which its job was submitted.
SUBMITTED_DIGITS = 16


def baseline_key(owner: str, name: str) -> str:
    """Quoted, a name has no colon, so it cannot reach into another key."""
    return key("baseline", owner, quote(name, safe=""))


def job_list_key(owner: str, name: str) -> str:
    return key("list", owner, "baseline", quote(name, safe=""))


def score(time: datetime) -> str:
    """As text, since Lua would write a number of this size with too few digits."""
    return str((time - EPOCH) // MICROSECOND)


def moment(microseconds: bytes | str) -> datetime:
    return EPOCH + int(microseconds) * MICROSECOND


def stretch(first: datetime | None, last: datetime | None) -> tuple[str, str]:
    return score(first) if first else "-inf", score(last) if last else "+inf"


def pack(entry: Entry) -> bytes:
    """Without `adopted`, which follows from how the entry is counted."""
    return zlib.compress(entry.model_dump_json(exclude={"adopted"}).encode())


def unpack(member: bytes) -> bytes:
    """The entry as JSON."""
    return zlib.decompress(member[SUBMITTED_DIGITS:])


def shown(member: bytes, counts_as: State) -> bytes:
    """The entry as JSON, with `adopted` if it no longer counts as it was judged."""
    entry = unpack(member)
    # Not parsed, as a history is long. A name cannot pass for this: its quotes are escaped.
    stands = f'"verdict":"{counts_as}"'.encode() in entry
    return entry[:-1] + (b',"adopted":false}' if stands else b',"adopted":true}')


@dataclass(frozen=True)
class Compared:
    """A job's entries for a history, and the baseline that they were compared with."""

    base: str
    origin: str
    entries: Sequence[Entry]

    @property
    def terms(self) -> dict[str, Any]:
        times = [score(entry.recorded_at) for entry in self.entries]
        verdicts = [entry.verdict for entry in self.entries]
        return {"base": self.base, "origin": self.origin, "times": times, "verdicts": verdicts}

    @property
    def rest(self) -> list[bytes]:
        return list(map(pack, self.entries))
