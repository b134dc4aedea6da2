"""The calls for monitoring, as `client.baselines`."""

import builtins
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any
from urllib.parse import quote

import httpx

from unbraid_client.answers import Job, Result, Standing
from unbraid_client.connection import Connection
from unbraid_client.request import as_text

Json = dict[str, Any]
Time = datetime | str
# Entries of a history in one request, so that an import of any length is within the limit.
BATCH = 100


class Baselines:
    """A baseline comes as a dict. A time without a zone means UTC; both ends are included."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def learn(
        self,
        name: str,
        jobs: Iterable[Job | Result | str],
        *,
        false_alarm_rate: float | None = None,
        persistence: int | None = None,
    ) -> Json:
        """Keep the modes that recur in these jobs, which have succeeded, as the healthy state."""
        ids = [
            j.id if isinstance(j, Job) else j.job_id if isinstance(j, Result) else j for j in jobs
        ]
        settings = {"false_alarm_rate": false_alarm_rate, "persistence": persistence}
        return self._put(name, {"jobs": ids, **settings})

    def configure(
        self, name: str, *, false_alarm_rate: float | None = None, persistence: int | None = None
    ) -> Json:
        """Change these settings, and nothing else."""
        return self._put(name, {"false_alarm_rate": false_alarm_rate, "persistence": persistence})

    def adopt(self, name: str, start: Time, end: Time, *, replace: bool = False) -> Json:
        """Call a stretch of history healthy. With `replace`, forget the earlier healthy records."""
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
