"""A job as it is stored, and as callers see it."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self

import orjson

from unbraid_core.limits import most_sources
from unbraid_core.pipeline.validation import Keep
from unbraid_core.types.catalogue import METHODS
from unbraid_core.types.record import Record
from unbraid_core.types.result import FittedModel, Summary
from unbraid_core.types.spec import Spec
from unbraid_store import packing
from unbraid_store.errors import JobNotFound

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
JOB_ID = re.compile(r"[0-9a-f]{32}")
EPOCH = datetime.fromtimestamp(0, UTC)
MICROSECOND = timedelta(microseconds=1)

# Fields that hold a time in microseconds, and fields that hold JSON and are shown as they are.
_TIMES = ("created_at", "started_at", "finished_at", "arrays_expire_at", "expires_at")
_JSON = ("model", "keep", "deadline", "baseline", "recorded_at", "conditions", "metadata")
_OUTCOME = ("error", "summary")
# Room for a summary, a sketch and a model: so much, and so much more for each source.
_FIXED_BYTES, _SOURCE_BYTES = 100_000, 8000


def checked_id(job_id: str) -> str:
    """An id goes into a key, so nothing else may pass for one."""
    if not JOB_ID.fullmatch(job_id):
        raise JobNotFound(job_id)
    return job_id


@dataclass(frozen=True)
class Order:
    """All that a caller asks for, read and checked. `model` is the one that `from_job` names."""

    record: Record
    spec: Spec
    keep: Keep
    deadline: float | None
    metadata: dict[str, Any]
    title: str = ""  # for the report: the names of the files
    model: FittedModel | None = None
    baseline: str | None = None

    def fields(self) -> dict[str, str]:
        """What stays with the job when its input has gone, each as JSON."""
        recorded_at = self.record.recorded_at
        values = {
            "model": self.spec.model_dump(mode="json", exclude_unset=True),
            "title": self.title,
            "keep": self.keep,
            "deadline": self.deadline,
            "metadata": self.metadata,
            "baseline": self.baseline,
            "recorded_at": recorded_at and recorded_at.isoformat(),
            "conditions": {name: float(value) for name, value in self.record.conditions.items()},
        }
        return {name: json.dumps(value, allow_nan=False) for name, value in values.items()}

    def digest(self) -> str:
        # A default that is spelt out is the same request, also after a later version adds fields.
        spec = self.spec.model_dump(mode="json", exclude_defaults=True)
        metadata = json.dumps(self.metadata, sort_keys=True)
        request: dict[str, object] = {"model": spec, "keep": self.keep, "deadline": self.deadline}
        request |= {"baseline": self.baseline} if self.baseline else {}
        return packing.digest(self.record, {**request, "metadata": metadata})

    def result_bytes(self) -> int:
        """The most that the result can take."""
        spec = self.model.spec if self.model else self.spec
        method, (channels, samples) = METHODS[spec.method], self.record.signals.shape
        sources = most_sources(samples, self.keep == "all")
        if spec.sources != "auto":
            sources = spec.sources
        elif not method.more_sources_than_channels:
            sources = min(sources, channels)
        arrays = 4 * samples * (1 + method.has_variances) if self.keep == "all" else 0
        return _FIXED_BYTES + sources * (_SOURCE_BYTES + 100 * channels + arrays)


@dataclass(frozen=True)
class Job:
    """The fields of a job's hash, parsed only when asked for: most reads just pass them on."""

    fields: dict[bytes, bytes]

    @classmethod
    def from_reply(cls, flat: list[bytes]) -> Self:
        return cls(dict(zip(flat[::2], flat[1::2], strict=True)))

    @classmethod
    def of_owner(cls, fields: dict[bytes, bytes], owner: str, job_id: str) -> Self:
        if fields.get(b"owner") != owner.encode():
            raise JobNotFound(job_id)
        return cls(fields)

    @property
    def id(self) -> str:
        return self.fields[b"id"].decode()

    @property
    def owner(self) -> str:
        return self.fields[b"owner"].decode()

    @property
    def status(self) -> str:
        return self.fields[b"status"].decode()

    @property
    def ended(self) -> bool:
        return b"finished_at" in self.fields

    @property
    def attempts(self) -> int:
        return int(self.fields[b"attempts"])

    @property
    def spec(self) -> Spec:
        return Spec.model_validate_json(self.fields[b"model"])

    @property
    def keep(self) -> Keep:
        return orjson.loads(self.fields[b"keep"])

    @property
    def title(self) -> str:
        return orjson.loads(self.fields[b"title"])

    @property
    def baseline(self) -> str | None:
        return orjson.loads(self.fields.get(b"baseline", b"null"))

    @property
    def conditions(self) -> dict[str, float]:
        return orjson.loads(self.fields[b"conditions"])

    @property
    def created_at(self) -> datetime:
        return EPOCH + int(self.fields[b"created_at"]) * MICROSECOND

    @property
    def recorded_at(self) -> datetime:
        """A record without a time takes that of its submission, which a retry does not move."""
        given = orjson.loads(self.fields[b"recorded_at"])
        return datetime.fromisoformat(given) if given else self.created_at

    @property
    def summary(self) -> Summary:
        return Summary.model_validate_json(self.fields[b"summary"])

    def time(self, name: str) -> datetime | None:
        stored = self.fields.get(name.encode())
        return None if stored is None else EPOCH + int(stored) * MICROSECOND

    def to_json(self) -> bytes:
        shown: dict[str, object] = {"id": self.id, "status": self.status}
        shown |= {"progress": float(self.fields[b"progress"]), "attempts": self.attempts}
        for name in _TIMES:
            shown[name] = self.time(name)
        for name in (*_JSON, *_OUTCOME):
            shown[name] = orjson.Fragment(self.fields.get(name.encode(), b"null"))
        if self.baseline is not None:
            shown["recorded_at"] = self.recorded_at.isoformat()
        return orjson.dumps(shown, option=orjson.OPT_UTC_Z)
