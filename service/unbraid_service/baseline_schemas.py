"""The requests and answers of monitoring."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidatorFunctionWrapHandler, WrapValidator

from unbraid_core.limits import MOST_SOURCES
from unbraid_core.monitoring.baseline import (
    MOST_RECORDS,
    Adoption,
    Baseline,
    FalseAlarmRate,
    Interval,
    Persistence,
    Settings,
)
from unbraid_core.monitoring.observation import Entry, ModeId
from unbraid_core.monitoring.status import Standing
from unbraid_core.monitoring.table import Row
from unbraid_core.types.geometry import Geometry
from unbraid_core.types.spec import Strict
from unbraid_service.schemas import GivenTime

# Observations in one request: to learn from, and to compare.
MOST_TO_LEARN, MOST_TO_COMPARE = 500_000, 10_000


def _to_its_end(given: Any, parse: ValidatorFunctionWrapHandler) -> Any:
    time = parse(given)
    whole_day = isinstance(given, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", given)
    return time + timedelta(days=1, microseconds=-1) if whole_day else time


Until = Annotated[GivenTime, WrapValidator(_to_its_end)]
FROM, TO = "RFC 3339, included.", "RFC 3339, included. A date alone means its end."
ModeIds = Annotated[list[ModeId], Field(max_length=MOST_SOURCES)]


class GivenRow(Row):
    recorded_at: GivenTime


class BaselineRequest(Strict):
    """A setting that is left out stays as it was."""

    jobs: Annotated[list[str], Field(min_length=1, max_length=MOST_RECORDS)] | None = Field(
        None, description="The jobs of healthy records."
    )
    observations: (
        Annotated[list[GivenRow], Field(min_length=1, max_length=MOST_TO_LEARN, fail_fast=True)]
        | None
    ) = Field(None, description="In place of jobs: healthy frequencies from another tool.")
    false_alarm_rate: FalseAlarmRate | None = Field(
        None, description="For a record: 0.01 at first."
    )
    persistence: Persistence | None = Field(None, description="Records in a row: 3 at first.")
    expected_every: Annotated[Interval, Field(strict=True)] | None = Field(
        None, description="Seconds between records. null takes what the history shows."
    )
    webhook_url: Annotated[str, Field(max_length=2000)] | None = Field(
        None, description="Where to post each change of state. null is nowhere."
    )
    geometry: Geometry | None = Field(None, description="At first that of the jobs, if they have.")
    drop: ModeIds | None = Field(None, description="Modes to stop following.")
    follow: ModeIds | None = Field(None, description="Dropped modes to follow again.")
    history: Annotated[list[Entry], Field(fail_fast=True)] | None = Field(
        None, description="Entries to import. A record that is there already stays one record."
    )

    @property
    def settings(self) -> dict[str, Any]:
        """Those that it changes. Only the ones that can be absent are cleared by null."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return {
            name: given[name]
            for name, field in Settings.model_fields.items()
            if name in given and (given[name] is not None or field.default is None)
        }


class ObservationsRequest(Strict):
    observations: list[GivenRow] = Field(min_length=1, max_length=MOST_TO_COMPARE, fail_fast=True)


class HealthyRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    first: GivenTime = Field(alias="from", description=FROM)
    last: Until = Field(alias="to", description=TO)
    replace: bool = Field(
        False, description="Forget the earlier healthy records, as after a repair."
    )


class AcknowledgeRequest(Strict):
    note: str = Field("", max_length=2000, description="Who saw the alarm, and what is being done.")


class Export(Baseline, Standing):
    history: list[Entry] = Field([], description="Only with `history=true`.")


class Adopted(Adoption, Baseline, Standing):
    pass


class Fleet(BaseModel):
    baselines: list[Standing]


class History(BaseModel):
    baseline: str
    history: list[Entry]
