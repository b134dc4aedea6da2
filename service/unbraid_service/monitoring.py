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
from unbraid_core.monitoring.observation import Entry, Observation, observation_of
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
class BaselineRef:
    """One baseline, in a form that can be sent to the pool."""

    url: str
    owner: str
    name: str
    disk_free: int | None

    @property
    def store(self) -> Baselines:
        return Baselines(shared(self.url), self.owner, self.disk_free)


def put(ref: BaselineRef, body: bytearray | Path) -> None:
    from unbraid_core.monitoring.fit_baseline import (
        learn,  # the API's own process never needs scipy
    )

    imported, request = _read_put(json_object(body))
    observations = [_observation(ref, job_id) for job_id in dict.fromkeys(request.jobs or ())]
    settings = request.model_dump(include=SETTINGS, exclude_none=True)

    def change(previous: Baseline | None) -> Baseline:
        made = learn(observations, previous) if observations else imported or previous
        if made is None:
            raise InvalidBaseline(
                "There is no such baseline yet, so the body needs the healthy records' "
                '{"jobs": [id, …]}, or what GET gave for a baseline.'
            )
        named = max(made.modes_named, previous.modes_named if previous else 0)
        return made.model_copy(update=settings | {"modes_named": named})

    ref.store.revise(ref.name, change)
    ref.store.add_history(ref.name, request.history or ())


def _read_put(given: dict[str, Any]) -> tuple[Baseline | None, BaselineRequest]:
    """An export's own parts, and the rest. What it says of the structure's state is passed over."""
    given = {k: v for k, v in given.items() if k not in (*Standing.model_fields, "baseline")}
    exported = {
        k: given.pop(k) for k in list(given) if k in Baseline.model_fields.keys() - SETTINGS
    }
    if exported and given.get("jobs") is not None:
        raise InvalidBaseline("Send either jobs or what GET gave for a baseline, not both.")
    return validated(Baseline, exported) if exported else None, validated(BaselineRequest, given)


def _observation(ref: BaselineRef, job_id: str) -> Observation:
    try:
        job = results.job(ref.url, ref.owner, job_id)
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
        return observation_of(job.summary, job.recorded_at, job.conditions, job.id)
    except ValidationError:
        raise InvalidBaseline(f"Leave out job {job.id}. {OUT_OF_BOUNDS}") from None


def adopt(ref: BaselineRef, body: bytearray | Path) -> None:
    from unbraid_core.monitoring.fit_baseline import extend, learn, spread

    request = validated(HealthyRequest, json_object(body))
    # Of a year's entries, only those that are chosen need be held.
    marks = [
        (datetime.fromisoformat(entry["recorded_at"]), entry["conditions"])
        for entry in entries(ref, (request.first, request.last))
    ]
    if not marks:
        raise InvalidBaseline(
            "The history has no record between from and to. GET its history to see their times."
        )
    chosen = [ref.store.history(ref.name, marks[at][0], marks[at][0]) for at in spread(marks)]
    observations = [Entry.model_validate_json(entry) for same_time in chosen for entry in same_time]

    def change(previous: Baseline | None) -> Baseline:
        if previous is None:
            raise BaselineNotFound(ref.name)
        return learn(observations, previous) if request.replace else extend(previous, observations)

    ref.store.revise(ref.name, change, (marks[0][0], marks[-1][0]))


def head(ref: BaselineRef) -> bytes:
    """The structure's standing and its baseline, as one JSON object."""
    standing = ref.store.standing(ref.name).model_dump_json().encode()
    return standing[:-1] + b"," + ref.store.document(ref.name)[1:]


def write_export(ref: BaselineRef, path: Path) -> None:
    _write(path, history_export.to_json(head(ref), ref.store.history(ref.name)))


def write_history(ref: BaselineRef, stretch: Stretch, kind: str, path: Path) -> None:
    if kind == "csv":
        names = {name: None for entry in entries(ref, stretch) for name in entry["conditions"]}
        _write(path, history_export.to_csv(entries(ref, stretch), list(names)))
    else:
        start = orjson.dumps({"baseline": ref.name})
        _write(path, history_export.to_json(start, ref.store.history(ref.name, *stretch)))


def report(ref: BaselineRef, stretch: Stretch) -> str:
    from unbraid_core.report.monitoring import render_history

    baseline = Baseline.model_validate_json(ref.store.document(ref.name))
    return render_history(ref.store.standing(ref.name), baseline, entries(ref, stretch))


def entries(ref: BaselineRef, stretch: Stretch) -> Iterable[dict[str, Any]]:
    return map(orjson.loads, ref.store.history(ref.name, *stretch))


def _write(path: Path, parts: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(parts)
