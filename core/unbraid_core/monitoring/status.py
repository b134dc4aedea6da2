"""How a structure stands, from the end of its history."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel, Field

from unbraid_core.monitoring.observation import Entry, State


class Standing(BaseModel):
    name: str
    state: State
    last_recorded_at: datetime | None = None
    changed_in_a_row: int = Field(description="Records that saw too few modes are passed over.")
    changed_modes: list[str] = Field([], description="In the last record.")
    unseen_modes: list[str] = Field([], description="In the last record.")
    warnings: list[str] = Field([], description="The codes of the last comparison's warnings.")
    records_compared: int

    @classmethod
    def of(cls, name: str, last: Entry | None, run: int, persistence: int, records: int) -> Self:
        """`run` is how many changed records there are since the last unchanged one."""
        state: State = "unknown" if last is None or last.verdict == "unknown" else "ok"
        # Losing sight of a structure must not clear its alarm.
        state = "changed" if run >= persistence else state
        standing = cls(name=name, state=state, changed_in_a_row=run, records_compared=records)
        if last is not None:
            standing.last_recorded_at, standing.warnings = last.recorded_at, last.warnings
            standing.changed_modes = [m.mode_id for m in last.comparison if m.changed]
            standing.unseen_modes = [m.mode_id for m in last.comparison if m.source is None]
        return standing
