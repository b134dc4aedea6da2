"""The calls for monitoring, as `client.baselines`."""

import builtins
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

import httpx

from unbraid_client.answers import Job, Result
from unbraid_client.connection import Connection
from unbraid_client.request import as_text

Json = dict[str, Any]
Time = datetime | date | str
Observations = Iterable[Mapping[str, Any]] | str | os.PathLike[str]
# Entries of a history in one request, so that an import of any length is within the limit.
BATCH = 100
# The most observations that the service compares in one request.
MOST_OBSERVATIONS = 10_000


@dataclass(frozen=True)
class Standing:
    """How a structure stands. `reason` says why it is not ok, and `detail` says so in words."""

    name: str
    state: Literal["ok", "changed", "unknown"]
    reason: str | None
    detail: str
    since: datetime | None
    acknowledged: str | None
    acknowledged_at: datetime | None
    last_recorded_at: datetime | None
    last_received_at: datetime | None
    overdue_at: datetime | None
    changed_in_a_row: int
    changed_modes: list[str]
    shifts: dict[str, float]
    moved_channels: list[str]
    missing_modes: list[str]
    unseen_modes: list[str]
    warnings: list[str]
    records_compared: int

    @classmethod
    def parse(cls, body: Mapping[str, Any]) -> Self:
        values = {each.name: body.get(each.name) for each in fields(cls)}
        for name, value in values.items():
            if value and (name == "since" or name.endswith("_at")):
                values[name] = datetime.fromisoformat(value)
        return cls(**values)  # type: ignore[arg-type]


class Baselines:
    """A baseline comes as a dict. A time without a zone means UTC; both ends are included."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def learn(self, name: str, jobs: Iterable[Job | Result | str], **settings: Any) -> Json:
        """Keep the modes that recur in these jobs, which have succeeded, as the healthy state.

        `settings` are those of `configure`.
        """
        ids = [
            j.id if isinstance(j, Job) else j.job_id if isinstance(j, Result) else j for j in jobs
        ]
        return self._put(name, {"jobs": ids, **settings})

    def learn_from(
        self,
        name: str,
        observations: Observations,
        *,
        frequencies: Sequence[str] | None = None,
        conditions: Sequence[str] | None = None,
        **settings: Any,
    ) -> Json:
        """Learn from another tool's frequencies: dicts with `recorded_at`, `frequencies` and
        `conditions`, or the path of a table, whose columns the two options can name."""
        if not isinstance(observations, str | os.PathLike):
            return self._put(name, {"observations": list(map(_row, observations)), **settings})
        answer = self._call("PUT", name, **_table(observations, frequencies, conditions)).json()
        return self.configure(name, **settings) if settings else answer

    def observe(
        self,
        name: str,
        observations: Observations,
        *,
        frequencies: Sequence[str] | None = None,
        conditions: Sequence[str] | None = None,
    ) -> builtins.list[Json]:
        """Compare observations, as `learn_from` takes them, and give their entries."""
        if isinstance(observations, str | os.PathLike):
            requests = [_table(observations, frequencies, conditions)]
        else:
            rows = list(map(_row, observations))
            starts = range(0, len(rows), MOST_OBSERVATIONS)
            requests = [{"json": {"observations": rows[at:][:MOST_OBSERVATIONS]}} for at in starts]
        answers = (self._call("POST", name, "/observations", **each) for each in requests)
        return [entry for answer in answers for entry in answer.json()["history"]]

    def configure(self, name: str, **settings: Any) -> Json:
        """Change `false_alarm_rate`, `persistence`, `expected_every`, `webhook_url` or `geometry`,
        and nothing else. None clears one of the last three."""
        return self._put(name, settings)

    def drop(self, name: str, *mode_ids: str) -> Json:
        """Stop following these modes. Their history stays."""
        return self._put(name, {"drop": mode_ids})

    def follow(self, name: str, *mode_ids: str) -> Json:
        """Follow modes again that were dropped."""
        return self._put(name, {"follow": mode_ids})

    def acknowledge(self, name: str, note: str = "") -> Standing:
        """Mark the standing alarm as seen. The state and the bands stay as they are."""
        return Standing.parse(self._call("POST", name, "/acknowledge", json={"note": note}).json())

    def adopt(self, name: str, start: Time, end: Time, *, replace: bool = False) -> Json:
        """Call a stretch of history healthy. With `replace`, forget the earlier healthy records.

        The answer's `bands` and `notices` say what that did to each mode's band.
        """
        body = {"from": as_text(start), "to": as_text(end), "replace": replace}
        return self._call("POST", name, "/healthy", json=body).json()

    def get(self, name: str, *, history: bool = False) -> Json:
        """With `history`, all that `restore` needs to make the same again."""
        return self._call("GET", name, params={"history": history}).json()

    def restore(self, name: str, exported: Mapping[str, Any]) -> Json:
        """Import what `get` gave, here or on another service."""
        history = exported.get("history") or []
        answer = self._put(name, {**exported, "history": history[:BATCH]})
        for start in range(BATCH, len(history), BATCH):
            answer = self._put(name, {"history": history[start : start + BATCH]})
        return answer

    def standing(self, name: str) -> Standing:
        """The structure's state."""
        return Standing.parse(self.get(name))

    def list(self) -> builtins.list[Standing]:
        """The state of each of the key owner's structures, by name."""
        answer = self._connection.request("GET", "/baselines").json()
        return [Standing.parse(each) for each in answer["baselines"]]

    def history(
        self, name: str, start: Time | None = None, end: Time | None = None
    ) -> builtins.list[Json]:
        """The records that were compared, oldest first."""
        return self._call("GET", name, "/history", params=_between(start, end)).json()["history"]

    def history_csv(self, name: str, start: Time | None = None, end: Time | None = None) -> bytes:
        """A row for each mode of each record."""
        params = _between(start, end) | {"format": "csv"}
        return self._call("GET", name, "/history", params=params).content

    def report(self, name: str, start: Time | None = None, end: Time | None = None) -> str:
        """Each mode over time, as one self-contained HTML page."""
        return self._call("GET", name, "/report", params=_between(start, end)).text

    def fleet_report(self) -> str:
        """All structures at a glance, as an HTML page."""
        return self._connection.request("GET", "/baselines", params={"format": "html"}).text

    def forget(self, name: str, start: Time | None = None, end: Time | None = None) -> None:
        """Delete a stretch of history. At least one end must be given."""
        self._call("DELETE", name, "/history", params=_between(start, end))

    def delete(self, name: str) -> None:
        """Delete the baseline and its history."""
        self._call("DELETE", name)

    def webhooks(self) -> Json:
        """How many of the key owner's events wait, were delivered and failed."""
        return self._connection.request("GET", "/webhooks").json()

    def webhook_secret(self) -> str:
        """What a receiver checks the signatures of the key owner's events with."""
        return self._connection.request("GET", "/webhooks/secret").json()["secret"]

    def _put(self, name: str, body: Json) -> Json:
        return self._call("PUT", name, json=body).json()

    def _call(self, method: str, name: str, part: str = "", **content: Any) -> httpx.Response:
        # The service decodes a slash before it routes, so "a/history" would name another route.
        if "/" in name or name in ("", ".", ".."):
            raise ValueError(f"{name!r} cannot name a baseline. Use a name without a slash.")
        path = f"/baselines/{quote(name, safe='')}{part}"
        return self._connection.request(method, path, **content)


def _between(start: Time | None, end: Time | None) -> dict[str, str]:
    return {key: as_text(time) for key, time in (("from", start), ("to", end)) if time is not None}


def _row(observation: Mapping[str, Any]) -> Json:
    """NaN, as numpy and pandas have it, is a value that is missing."""

    def number(value: Any) -> float | None:
        return None if value is None or math.isnan(value) else float(value)

    conditions = {key: number(value) for key, value in observation.get("conditions", {}).items()}
    return {
        **observation,
        "recorded_at": as_text(observation["recorded_at"]),
        "frequencies": list(map(number, observation["frequencies"])),
        "conditions": {key: value for key, value in conditions.items() if value is not None},
    }


def _table(
    path: str | os.PathLike[str],
    frequencies: Sequence[str] | None,
    conditions: Sequence[str] | None,
) -> Json:
    params = {"frequencies": list(frequencies or ())}
    if conditions is not None:
        params["conditions"] = list(conditions) or [""]
    return {"files": {"file": (Path(path).name, Path(path).read_bytes())}, "params": params}
