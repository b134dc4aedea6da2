"""Make, change and write out baselines. Runs in the pool, since any of it can take seconds.

The detector is imported where it is used, so that the API's own process never loads scipy.
"""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from unbraid_core.errors import TooLarge
from unbraid_core.monitoring import history_export, table
from unbraid_core.monitoring.baseline import Adoption, Baseline, InvalidBaseline, Settings
from unbraid_core.monitoring.observation import Entry, Observation, observations_of
from unbraid_core.monitoring.status import Standing
from unbraid_core.monitoring.validation import OUT_OF_BOUNDS
from unbraid_core.types.geometry import Geometry
from unbraid_service.baseline_schemas import (
    MOST_TO_COMPARE,
    MOST_TO_LEARN,
    BaselineRequest,
    HealthyRequest,
    ObservationsRequest,
)
from unbraid_service.parsing import json_object, validated
from unbraid_store import results, webhooks
from unbraid_store.baselines import Baselines
from unbraid_store.connection import shared
from unbraid_store.errors import BaselineNotFound, JobNotFound

Stretch = tuple[datetime | None, datetime | None]
Document = bytearray | Path
# What an answer says of a structure, which an import passes over.
NOT_IMPORTED = {*Standing.model_fields, *Adoption.model_fields, "baseline"}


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


@dataclass(frozen=True)
class TableFile:
    """Observations as a table, and the columns that the caller named."""

    name: str
    content: Document
    frequencies: list[str] | None
    conditions: list[str] | None

    def rows(self, most: int, expected: Iterable[str] = ()) -> list[table.Row]:
        with tempfile.NamedTemporaryFile() as short:
            if not isinstance(path := self.content, Path):
                Path(short.name).write_bytes(path)
                path = Path(short.name)
            found = table.read_rows(self.name, path, self.frequencies, self.conditions, {*expected})
            rows = list(islice(found, most + 1))
        if len(rows) > most:
            raise TooLarge(f"The table has more than {most:,} rows. Send it in parts.")
        if not rows:
            raise InvalidBaseline("The table has no rows. Send one for each record.")
        return rows


def put(ref: BaselineRef, body: Document | TableFile, webhook_hosts: str) -> None:
    from unbraid_core.monitoring.fit_baseline import learn, learn_from_rows

    if isinstance(body, TableFile):
        imported, request, rows = None, BaselineRequest(), body.rows(MOST_TO_LEARN)
    else:
        imported, request = _read_put(json_object(body))
        rows = list(request.observations or ())
    if request.webhook_url is not None:
        webhooks.check_url(request.webhook_url, webhook_hosts)
    observations, geometry = _from_jobs(ref, request.jobs or ())
    settings = ({"geometry": geometry} if geometry else {}) | request.settings

    def change(previous: Baseline | None) -> Baseline:
        made = imported or previous
        if observations or rows:
            made = learn_from_rows(rows, previous) if rows else learn(observations, previous)
        if made is None:
            raise InvalidBaseline(
                "There is no such baseline yet, so the body needs the healthy records' "
                '{"jobs": [id, …]}, their observations, or what GET gave for a baseline.'
            )
        named = max(made.modes_named, previous.modes_named if previous else 0)
        kept = previous.settings if previous else {}
        made = made.model_copy(update=kept | settings | {"modes_named": named})
        return made.dropping(request.drop or (), request.follow or ())

    # A long history is imported in pieces, and each would otherwise have all of it read again.
    if imported or rows or request.model_fields_set != {"history"}:
        ref.store.revise(ref.name, change)
    ref.store.add_history(ref.name, request.history or ())


def _read_put(given: dict[str, Any]) -> tuple[Baseline | None, BaselineRequest]:
    """An export's own parts, and the rest."""
    given = {name: value for name, value in given.items() if name not in NOT_IMPORTED}
    own = Baseline.model_fields.keys() - Settings.model_fields.keys()
    exported = {name: given.pop(name) for name in list(given) if name in own}
    if bool(exported) + sum(given.get(name) is not None for name in ("jobs", "observations")) > 1:
        raise InvalidBaseline(
            "Send jobs, observations or what GET gave for a baseline: one of them, not both."
        )
    return validated(Baseline, exported) if exported else None, validated(BaselineRequest, given)


def _from_jobs(ref: BaselineRef, ids: Iterable[str]) -> tuple[list[Observation], Geometry | None]:
    observations, geometry = [], None
    for job_id in dict.fromkeys(ids):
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
        summary = job.summary
        try:
            observations += observations_of(summary, job.recorded_at, job.conditions, job.id)
        except ValidationError:
            raise InvalidBaseline(f"Leave out job {job.id}. {OUT_OF_BOUNDS}") from None
        geometry = summary.geometry or geometry
    return observations, geometry


def observe(ref: BaselineRef, body: Document | TableFile, path: Path) -> None:
    """Compare observations, enter them in the history, and write their entries to `path`."""
    from unbraid_core.monitoring.detector import lags
    from unbraid_core.monitoring.detector.compare import Detector

    baseline = ref.store.baseline(ref.name)
    if isinstance(body, TableFile):
        rows = body.rows(MOST_TO_COMPARE, baseline.conditions)
    else:
        rows = list(validated(ObservationsRequest, json_object(body)).observations)
    observations = table.observations_in(rows, baseline.columns, baseline.unit)
    detector, dates = Detector(baseline), [row.recorded_at for row in rows]
    stretch = min(dates) - lags.MEMORY, max(dates)
    past = ref.store.conditions(ref.name, *stretch) if detector.needs_past else []
    added = [outcome.entry for outcome in detector.compare(observations, past)]
    ref.store.add_history(ref.name, added)
    answer = (entry.model_dump() for entry in added)
    _write(path, history_export.to_json({"baseline": ref.name}, answer))


def adopt(ref: BaselineRef, request: HealthyRequest) -> Adoption:
    from unbraid_core.monitoring.detector import lags
    from unbraid_core.monitoring.detector.bands import adoption
    from unbraid_core.monitoring.fit_baseline import extend, learn, spread

    store, stretch = ref.store, (request.first, request.last)
    if not (series := store.conditions(ref.name, *stretch)):
        raise InvalidBaseline(
            "The history has no record between from and to. GET its history to see their times."
        )
    # Of a year's entries, only those that are chosen need be held.
    numbers, chosen, latest = set(spread(series)), [], request.first
    for number, entry in enumerate(islice(entries(ref, stretch), len(series))):
        latest = entry["received_at"] if number == 0 else max(latest, entry["received_at"])
        if number in numbers:
            chosen.append(Entry.model_validate(entry))
    series += store.conditions(ref.name, request.first - lags.MEMORY, request.first)
    means = lags.lagged([(entry.recorded_at, entry.conditions) for entry in chosen], series)
    answers = []

    def change(previous: Baseline | None) -> Baseline:
        if previous is None:
            raise BaselineNotFound(ref.name)
        made = (
            learn(chosen, previous, means) if request.replace else extend(previous, chosen, means)
        )
        answers.append(adoption(previous, made, chosen[-1], means[-1]))
        return made

    store.revise(ref.name, change)
    store.overrule(ref.name, *stretch, latest)
    return answers[-1]


def head(ref: BaselineRef) -> dict[str, Any]:
    """The structure's standing and its baseline, as one object."""
    standing, baseline = ref.store.standing(ref.name), ref.store.baseline(ref.name)
    return standing.model_dump(mode="json") | baseline.model_dump(mode="json")


def write_export(ref: BaselineRef, path: Path) -> None:
    _write(path, history_export.to_json(head(ref), entries(ref, (None, None))))


def write_history(ref: BaselineRef, stretch: Stretch, kind: str, path: Path) -> None:
    if kind == "csv":
        names = {name: None for entry in entries(ref, stretch) for name in entry["conditions"]}
        _write(path, history_export.to_csv(entries(ref, stretch), list(names)))
    else:
        _write(path, history_export.to_json({"baseline": ref.name}, entries(ref, stretch)))


def report(ref: BaselineRef, stretch: Stretch) -> str:
    from unbraid_core.report.monitoring import render_history

    standing, baseline = ref.store.standing(ref.name), ref.store.baseline(ref.name)
    return render_history(standing, baseline, entries(ref, stretch))


def entries(ref: BaselineRef, stretch: Stretch) -> Iterator[dict[str, Any]]:
    return ref.store.history(ref.name, *stretch)


def _write(path: Path, parts: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(parts)
