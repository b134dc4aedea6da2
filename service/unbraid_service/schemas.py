"""The shapes of requests and answers."""

import contextlib
import re
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)

from unbraid_core.monitoring.observation import FIRST_YEAR, LAST_YEAR, Time
from unbraid_core.types.catalogue import MethodInfo
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.result import Summary
from unbraid_store.job import BaselineName as BaselineName
from unbraid_store.job import JobOptions, JobView

Row = Annotated[list[float | None], Field(fail_fast=True)]
Binary = Annotated[str, Field(json_schema_extra={"format": "binary"})]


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


class Fields(JobOptions, RecordOptions):
    """A request, but for its record."""

    _dated = field_validator("recorded_at", mode="wrap")(_written_out)


class JsonRequest(Fields):
    signals: Row | list[Row] = Field(
        description="One axis for one channel, or two. Time is the longer. null is a gap."
    )


class FormRequest(Fields):
    """An object is JSON text. A list is a part for each item, or JSON text in one part.

    `geometry` and `reference_modes` may also be files: JSON, tables or UFF.
    """

    file: list[Binary] = Field(
        min_length=1,
        description="The record. Several files are its channels or, with `setups`, its set-ups.",
    )


class Problem(BaseModel):
    title: str
    status: int
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="The cause and the fix, for people.")


class JobPage(BaseModel):
    jobs: list[JobView]
    next: str | None = Field(description="The cursor of the next page, or null on the last.")


class Result(Summary):
    means: list[list[float]] | None = Field(
        description="sources × samples. null for a job with `setups` or `every`."
    )
    variances: list[list[float]] | None = Field(description="null for a method with no posterior.")


class Methods(BaseModel):
    methods: list[MethodInfo]
    options: dict[str, Any] = Field(description="The JSON Schema of `model`.")


class Health(BaseModel):
    status: str
    workers: int | None = None
