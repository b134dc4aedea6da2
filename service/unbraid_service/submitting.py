"""Check a submission against what it names, and store it as a job."""

import asyncio
import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

from unbraid_core.errors import InvalidSpec
from unbraid_core.monitoring import validation as monitoring_validation
from unbraid_core.monitoring.baseline import InvalidBaseline
from unbraid_core.pipeline.validation import check_request
from unbraid_core.types.result import FittedModel
from unbraid_service.context import Context
from unbraid_store import budget, results, webhooks
from unbraid_store.bundles import INLINE_BYTES
from unbraid_store.errors import BaselineNotFound, JobNotFound
from unbraid_store.job import Job, Submission
from unbraid_store.jobs import IdempotencyKey

Answer = TypeVar("Answer")


async def submit(app: Context, owner: str, submission: Submission, key: str | None) -> Job:
    """The new job, or the one that this idempotency key was first used for."""
    records, options = submission.records, submission.options
    large = sum(record.signals.nbytes for record in records) > INLINE_BYTES

    async def aside_if_large(function: Callable[..., Answer], *args: Any) -> Answer:
        return await asyncio.to_thread(function, *args) if large else function(*args)

    keyed = None if key is None else IdempotencyKey(key, await aside_if_large(submission.digest))
    # A repeat must find its job even if what the request names has gone since.
    depends = options.model.from_job or options.baseline or options.webhook_url
    if depends and keyed and (first := await app.jobs.first_with(owner, keyed)):
        return first
    if options.webhook_url is not None:
        webhooks.check_url(options.webhook_url, app.settings.webhook_hosts)
    if options.baseline is not None:
        await _check_baseline(app, owner, submission, options.baseline)
    if options.model.from_job is not None:
        model = await _model_of(app, owner, options.model.from_job)
        submission = dataclasses.replace(submission, model=model)
    await aside_if_large(check_request, records, options, submission.model)
    budget.check(records[0], options.model, app.settings)
    return await app.jobs.submit(owner, submission, keyed)


async def _check_baseline(app: Context, owner: str, submission: Submission, name: str) -> None:
    try:
        outline = await asyncio.to_thread(app.baselines(owner).outline, name)
    except BaselineNotFound as error:
        raise InvalidBaseline(f"baseline: {error}") from None
    for record in submission.records:
        monitoring_validation.check(record, submission.options.model, outline)


async def _model_of(app: Context, owner: str, job_id: str) -> FittedModel:
    try:
        source = await app.jobs.get(owner, job_id)
        if source.status != "succeeded":
            raise InvalidSpec(
                f"model.from_job: that job's status is {source.status}, so it has no model. "
                "Name a job that has succeeded."
            )
        if source.summary.setups is not None or source.summary.windows is not None:
            raise InvalidSpec(
                "model.from_job: a job of set-ups or windows has many fits and no one model. "
                "Name a job that fitted one record."
            )
        return await asyncio.to_thread(results.model, app.settings.url, source)
    except JobNotFound as error:
        raise InvalidSpec(f"model.from_job: {error}") from None
