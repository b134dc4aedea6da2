"""The request's fields that say how to read a record."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from unbraid_core.limits import MOST_CHANNELS
from unbraid_core.types.spec import Strict


def _not_true_or_false(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("Give a number, not true or false")
    return value


Number = Annotated[float, BeforeValidator(_not_true_or_false)]
Name = Annotated[str, Field(max_length=200)]


class RecordOptions(Strict):
    sample_rate: Annotated[float, Field(gt=0), BeforeValidator(_not_true_or_false)] | None = Field(
        None, description="Hz. A given rate wins over the file's own."
    )
    time_axis: Literal[0, 1] | None = Field(
        None, description="Needed only where neither axis is twice as long as the other."
    )
    channels: Annotated[list[Name], Field(max_length=MOST_CHANNELS)] | None = Field(
        None, description="Names for the channels, in place of the file's own."
    )
    columns: Annotated[list[int | Name], Field(max_length=MOST_CHANNELS)] | None = Field(
        None, description="Which columns or variables to use, by name or by index from 0."
    )
    labels: list[float] | Name | None = Field(
        None, description="One number per sample or, for a file, a column's name."
    )
    missing_values: Annotated[list[Number], Field(max_length=32)] | None = Field(
        None, description="Markers that stand for a missing sample, such as -9999."
    )
    dataset: Name | None = Field(None, description="Which array, sheet, group or run of the file.")
    window: tuple[Number, Number] | None = Field(
        None, description="[start, end] in seconds from the record's start."
    )
    recorded_at: datetime | None = Field(
        None, description="When the record was made (RFC 3339). No zone means UTC."
    )
    conditions: Annotated[dict[Name, Number | Name], Field(max_length=16)] | None = Field(
        None, description="What else moves the modes: a number each, or a column's name."
    )
