"""A job: what is asked for, how that is stored, and what callers see."""

import functools
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import AfterValidator, BaseModel, Field, PlainSerializer, field_validator

from unbraid_core.types.record import Record
from unbraid_core.types.request import RunOptions, Seconds
from unbraid_core.types.result import FittedModel, Summary
from unbraid_core.types.spec import Spec
from unbraid_store import packing
from unbraid_store.errors import JobNotFound

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
JOB_ID = re.compile(r"[0-9a-f]{32}")
EPOCH = datetime.fromtimestamp(0, UTC)
MICROSECOND = timedelta(microseconds=1)
MOST_METADATA_BYTES = 16_000

# Fields of the hash that hold a time in microseconds. Lua writes them.
_TIMES = ("created_at", "started_at", "finished_at", "arrays_expire_at", "expires_at")


def checked_id(job_id: str) -> str:
    """An id goes into a key, so nothing else may pass for one."""
    if not JOB_ID.fullmatch(job_id):
        raise JobNotFound(job_id)
    return job_id


def _addressable(name: str) -> str:
    """A name must come through a URL's path, and a form, as it is."""
    if re.search(r"[/\x00-\x1f\x7f]", name) or name != name.strip() or name in (".", "..", "null"):
        raise ValueError(
            "A baseline's name can have no slash, control character or space at an end, and "
            "cannot be ., .. or null."
        )
    return name


BaselineName = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_addressable)]


class JobOptions(RunOptions):
    """The request's fields that stay with the job. One that is added here is stored and shown."""

    metadata: dict[str, Any] = Field(
        default_factory=dict, description="A small object of yours, echoed on the job."
    )
    deadline: Seconds | None = Field(
        None, description="Seconds that an attempt may run, queueing not counted."
    )
    baseline: BaselineName | None = Field(
        None, description="Compare the modes with this baseline, and add them to its history."
    )
    webhook_url: Annotated[str, Field(max_length=2000)] | None = Field(
        None, description="Where to post the job when it ends."
    )

    @field_validator("metadata")
    @classmethod
    def _small(cls, metadata: dict[str, Any]) -> dict[str, Any]:
        if len(json.dumps(metadata, allow_nan=False)) > MOST_METADATA_BYTES:
            raise ValueError(f"Keep it under {MOST_METADATA_BYTES:,} bytes of JSON.")
        return metadata


class JobError(BaseModel):
    code: str
    detail: str
    retryable: bool = Field(description="Whether the same request may succeed another time.")


def _with_offset(time: datetime) -> str:
    return time.isoformat()


class _State(BaseModel):
    id: str
    status: Status
    progress: float = Field(description="0 to 1.")
    attempts: int
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    arrays_expire_at: datetime | None = Field(description="When means and variances go.")
    expires_at: datetime | None = Field(description="When the job goes, with all that is left.")


class JobView(JobOptions, _State):
    """A job: its state, its options as they were sent, and its outcome."""

    title: str = Field(description="The names of the files.")
    recorded_at: Annotated[datetime, PlainSerializer(_with_offset)] | None = Field(
        description="As sent, or else the file's own, or else with a baseline `created_at`."
    )
    conditions: dict[str, float]
    error: JobError | None
    summary: Summary | None = Field(description="The result without its per-sample arrays.")


_UNSET = dict(JobOptions()) | {"error": None, "summary": None}
_SHOWN_JSON = JobView.model_fields.keys() - {"id", "status", *_TIMES}


@dataclass(frozen=True)
class Submission:
    """All that a caller asks for, read and checked. Only set-ups are several records."""

    records: tuple[Record, ...]
    options: JobOptions
    title: str = ""  # for the report: the names of the files
    model: FittedModel | None = None  # the one that `from_job` names

    def fields(self) -> dict[str, str]:
        """What stays with the job when its input has gone, each as JSON."""
        first = self.records[0]
        values = self.options.model_dump(mode="json", exclude_unset=True) | {
            "title": self.title,
            "recorded_at": first.recorded_at and first.recorded_at.isoformat(),
            "conditions": {name: float(value) for name, value in first.conditions.items()},
        }
        return {name: json.dumps(value, allow_nan=False) for name, value in values.items()}

    def digest(self) -> str:
        """The same for the same request, also after a later version adds fields."""
        # Stored digests have these three whether or not they were sent.
        request: dict[str, object] = {"model": {}, "keep": "all", "deadline": None}
        request |= self.options.model_dump(mode="json", exclude_defaults=True)
        request["metadata"] = json.dumps(self.options.metadata, sort_keys=True)
        return "".join(packing.digest(record, request) for record in self.records)


@dataclass(frozen=True)
class Job:
    """The fields of a job's hash, each parsed when it is asked for."""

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

    @functools.cached_property
    def options(self) -> JobOptions:
        return JobOptions.model_validate(self._parsed(JobOptions.model_fields))

    @property
    def spec(self) -> Spec:
        return self.options.model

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

    def view(self) -> JobView:
        shown = _UNSET | self._parsed(_SHOWN_JSON)
        shown |= {"id": self.id, "status": self.status} | {name: self.time(name) for name in _TIMES}
        if self.baseline is not None:
            shown["recorded_at"] = self.recorded_at
        return JobView.model_validate(shown)

    def to_json(self) -> bytes:
        """Unset fields are left out, so that `model` comes back as it was sent."""
        return self.view().model_dump_json(exclude_unset=True).encode()

    def _parsed(self, names: Iterable[str]) -> dict[str, Any]:
        stored = {name: self.fields.get(name.encode()) for name in names}
        return {name: json.loads(text) for name, text in stored.items() if text is not None}
