"""The shapes of requests and answers. Those of answers only describe."""

import contextlib
import json
import re
from datetime import datetime
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)

from unbraid_core.monitoring.baseline import MOST_RECORDS, Baseline, FalseAlarmRate, Persistence
from unbraid_core.monitoring.observation import FIRST_YEAR, LAST_YEAR, Entry, Time
from unbraid_core.monitoring.status import Standing
from unbraid_core.pipeline.validation import Keep
from unbraid_core.types.catalogue import MethodInfo
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.result import Summary
from unbraid_core.types.spec import Spec, Strict
from unbraid_store.job import Status

MOST_METADATA_BYTES = 16_000

Row = Annotated[list[float | None], Field(fail_fast=True)]


def _addressable(name: str) -> str:
    """A name must come through a URL's path, and a form, as it is."""
    if re.search(r"[/\x00-\x1f\x7f]", name) or name != name.strip() or name in (".", "..", "null"):
        raise ValueError(
            "A baseline's name can have no slash, control character or space at an end, and "
            "cannot be ., .. or null."
        )
    return name


BaselineName = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_addressable)]


def _written_out(given: Any, parse: ValidatorFunctionWrapHandler) -> Any:
    """Left to pydantic, 20250301 and 2025 would be seconds since 1970."""
    if given is None or re.match(r"\d{4}-\d\d-\d\d", str(given)):
        with contextlib.suppress(ValidationError):
            return parse(given)
    raise ValueError(
        "Give a time such as 2025-03-01T12:00:00Z (RFC 3339), between the years "
        f"{FIRST_YEAR} and {LAST_YEAR}. In a URL, write + as %2B."
    )


GivenTime = Annotated[Time, WrapValidator(_written_out)]


class Fields(RecordOptions):
    """A request, but for its record."""

    model: Spec = Field(default_factory=Spec, description="Which model to fit.")
    keep: Keep = Field("all", description="summary neither computes nor stores the arrays.")
    metadata: dict[str, Any] = Field(
        default_factory=dict, description="A small object of yours, echoed on the job."
    )
    deadline: Annotated[float, Field(gt=0, le=1e9)] | None = Field(
        None, description="Seconds that the job may run, queueing not counted."
    )
    baseline: BaselineName | None = Field(
        None, description="Compare the modes with this baseline, and add them to its history."
    )

    _dated = field_validator("recorded_at", mode="wrap")(_written_out)

    @field_validator("metadata")
    @classmethod
    def _small(cls, metadata: dict[str, Any]) -> dict[str, Any]:
        if len(json.dumps(metadata, allow_nan=False)) > MOST_METADATA_BYTES:
            raise ValueError(f"Keep it under {MOST_METADATA_BYTES:,} bytes of JSON.")
        return metadata


class JsonRequest(Fields):
    signals: Row | list[Row] = Field(
        description="One axis for one channel, or two. Time is the longer. null is a gap."
    )


class FormRequest(Fields):
    """Lists and objects go in as JSON text."""

    file: list[Annotated[str, Field(json_schema_extra={"format": "binary"})]] = Field(
        min_length=1, description="The record. Several files are the channels of one record."
    )


class BaselineRequest(Strict):
    """A setting that is left out stays as it was."""

    jobs: Annotated[list[str], Field(min_length=1, max_length=MOST_RECORDS)] | None = Field(
        None, description="The jobs of healthy records."
    )
    false_alarm_rate: FalseAlarmRate | None = Field(
        None, description="For a record: 0.01 at first."
    )
    persistence: Persistence | None = Field(None, description="Records in a row: 3 at first.")
    history: Annotated[list[Entry], Field(fail_fast=True)] | None = Field(
        None, description="Entries to import. Each replaces any at its time."
    )


class HealthyRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    first: GivenTime = Field(alias="from", description="RFC 3339, included.")
    last: GivenTime = Field(alias="to", description="RFC 3339, included.")
    replace: bool = Field(
        False, description="Forget the earlier healthy records, as after a repair."
    )


class Export(Baseline, Standing):
    history: list[Entry] = Field([], description="Only with `history=true`.")


class Fleet(BaseModel):
    baselines: list[Standing]


class History(BaseModel):
    baseline: str
    history: list[Entry]


class Problem(BaseModel):
    title: str
    status: int
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="The cause and the fix, for people.")


class JobError(BaseModel):
    code: str
    detail: str
    retryable: bool = Field(description="Whether the same request may succeed another time.")


class Job(BaseModel):
    id: str
    status: Status
    progress: float = Field(description="0 to 1.")
    attempts: int
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    arrays_expire_at: datetime | None = Field(description="When means and variances go.")
    expires_at: datetime | None = Field(description="When the job goes, with all that is left.")
    model: Spec = Field(description="As it was sent.")
    keep: Keep
    deadline: float | None
    baseline: str | None
    recorded_at: datetime | None = Field(
        description="As sent, or else the file's own, or else with a baseline `created_at`."
    )
    conditions: dict[str, float]
    metadata: dict[str, Any]
    error: JobError | None
    summary: Summary | None = Field(description="The result without its per-sample arrays.")


class JobPage(BaseModel):
    jobs: list[Job]
    next: str | None = Field(description="The cursor of the next page, or null on the last.")


class Result(Summary):
    means: list[list[float]] = Field(description="sources × samples.")
    variances: list[list[float]] | None = Field(description="null for a method with no posterior.")


class Methods(BaseModel):
    methods: list[MethodInfo]
    options: dict[str, Any] = Field(description="The JSON Schema of `model`.")


class Health(BaseModel):
    status: str
    workers: int | None = None
