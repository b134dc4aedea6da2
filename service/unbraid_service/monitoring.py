"""Make, change and write out baselines. Runs in the pool, since any of it can take seconds."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import orjson
from pydantic import ValidationError

from unbraid_core.monitoring import history_export
from unbraid_core.monitoring.baseline import Baseline, InvalidBaseline
from unbraid_core.monitoring.observation import Entry, Reading, reading_of
from unbraid_core.monitoring.status import Standing
from unbraid_core.monitoring.validation import OUT_OF_BOUNDS
from unbraid_service.parsing import json_object, validated
from unbraid_service.schemas import BaselineRequest, HealthyRequest
from unbraid_store import results
from unbraid_store.baselines import Baselines
from unbraid_store.connection import shared
from unbraid_store.errors import BaselineNotFound, JobNotFound

Stretch = tuple[datetime | None, datetime | None]
SETTINGS = {"false_alarm_rate", "persistence"}


@dataclass(frozen=True)
class Place:
    """One baseline, in a form that can be sent to the pool."""

    url: str
    owner: str
    name: str
    disk_free: int | None

    @property
    def store(self) -> Baselines:
        return Baselines(shared(self.url), self.owner, self.disk_free)


def put(place: Place, body: bytearray | Path) -> None:
    from unbraid_core.monitoring.fit_baseline import (
        learn,  # the API's own process never needs scipy
    )

    imported, request = _read_put(json_object(body))
    readings = [_reading(place, job_id) for job_id in dict.fromkeys(request.jobs or ())]
    settings = request.model_dump(include=SETTINGS, exclude_none=True)

    def change(previous: Baseline | None) -> Baseline:
        made = learn(readings, previous) if readings else imported or previous
        if made is None:
            raise InvalidBaseline(
                "There is no such baseline yet, so the body needs the healthy records' "
                '{"jobs": [id, …]}, or what GET gave for a baseline.'
            )
        named = max(made.modes_named, previous.modes_named if previous else 0)
        return made.model_copy(update=settings | {"modes_named": named})

    place.store.revise(place.name, change)
    place.store.add_history(place.name, request.history or ())


def _read_put(given: dict[str, Any]) -> tuple[Baseline | None, BaselineRequest]:
    """An export's own parts, and the rest. What it says of the structure's state is passed over."""
    given = {k: v for k, v in given.items() if k not in (*Standing.model_fields, "baseline")}
    exported = {
        k: given.pop(k) for k in list(given) if k in Baseline.model_fields.keys() - SETTINGS
    }
    if exported and given.get("jobs") is not None:
        raise InvalidBaseline("Send either jobs or what GET gave for a baseline, not both.")
    return validated(Baseline, exported) if exported else None, validated(BaselineRequest, given)


def _reading(place: Place, job_id: str) -> Reading:
    try:
        job = results.job(place.url, place.owner, job_id)
    except JobNotFound as error:
        raise InvalidBaseline(f"jobs: {error}") from None
    if job.status != "succeeded":
        fix = "Leave it out" if job.ended else "Wait for it"
        raise InvalidBaseline(f"Job {job.id} has the status {job.status}, so no modes. {fix}.")
    if job.spec.from_job is not None:
        raise InvalidBaseline(
            f"Job {job.id} used from_job, so its modes are another record's. Leave it out."
        )
    try:
        return reading_of(job.summary, job.recorded_at, job.conditions, job.id)
    except ValidationError:
        raise InvalidBaseline(f"Leave out job {job.id}. {OUT_OF_BOUNDS}") from None


def adopt(place: Place, body: bytearray | Path) -> None:
    from unbraid_core.monitoring.fit_baseline import extend, learn, spread

    request = validated(HealthyRequest, json_object(body))
    # Of a year's entries, only those that are chosen need be held.
    marks = [
        (datetime.fromisoformat(entry["recorded_at"]), entry["conditions"])
        for entry in _entries(place, (request.first, request.last))
    ]
    if not marks:
        raise InvalidBaseline(
            "The history has no record between from and to. GET its history to see their times."
        )
    chosen = [place.store.history(place.name, marks[at][0], marks[at][0]) for at in spread(marks)]
    readings = [Entry.model_validate_json(entry) for entries in chosen for entry in entries]

    def change(previous: Baseline | None) -> Baseline:
        if previous is None:
            raise BaselineNotFound(place.name)
        return learn(readings, previous) if request.replace else extend(previous, readings)

    place.store.revise(place.name, change, (marks[0][0], marks[-1][0]))


def head(place: Place) -> bytes:
    """The structure's standing and its baseline, as one JSON object."""
    standing = place.store.standing(place.name).model_dump_json().encode()
    return standing[:-1] + b"," + place.store.document(place.name)[1:]


def write_export(place: Place, path: Path) -> None:
    _write(path, history_export.to_json(head(place), place.store.history(place.name)))


def write_history(place: Place, stretch: Stretch, kind: str, path: Path) -> None:
    if kind == "csv":
        names = {name: None for entry in _entries(place, stretch) for name in entry["conditions"]}
        _write(path, history_export.to_csv(_entries(place, stretch), list(names)))
    else:
        start = orjson.dumps({"baseline": place.name})
        _write(path, history_export.to_json(start, place.store.history(place.name, *stretch)))


def report(place: Place, stretch: Stretch) -> str:
    from unbraid_core.report.monitoring import render_history

    baseline = Baseline.model_validate_json(place.store.document(place.name))
    return render_history(place.store.standing(place.name), baseline, _entries(place, stretch))


def _entries(place: Place, stretch: Stretch) -> Iterable[dict[str, Any]]:
    return map(orjson.loads, place.store.history(place.name, *stretch))


def _write(path: Path, parts: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(parts)
