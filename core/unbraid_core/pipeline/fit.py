"""Fit one record: clean it, run the method, and assemble the result."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from pydantic import ValidationError
from threadpoolctl import ThreadpoolController

from unbraid_core import devices, methods
from unbraid_core.cleaning.clean import Cleaned, Policy, clean
from unbraid_core.errors import FitFailed, InvalidRecord
from unbraid_core.limits import most_sources
from unbraid_core.pipeline.assembly import NOT_FINITE, Assembly
from unbraid_core.pipeline.validation import check
from unbraid_core.progress import Progress
from unbraid_core.solvers.whittle import modes_of
from unbraid_core.types.catalogue import METHODS
from unbraid_core.types.record import Record
from unbraid_core.types.request import Keep
from unbraid_core.types.result import FittedModel, Result, Summary
from unbraid_core.types.spec import Spec
from unbraid_core.types.task import Method, Task


@dataclass(frozen=True)
class Fitter:
    """What stays the same for all records of a job. `separate` explains the fields."""

    device: str = "auto"
    model: FittedModel | None = None
    expected_frequencies: Sequence[float] = ()
    needs_modes: bool = False

    def fit(self, record: Record, spec: Spec, progress: Progress, keep: Keep) -> Result:
        began = time.perf_counter()
        with _as_fit_failed():
            result = self._solve(methods.run, record, spec, progress, keep).result()
        result.summary.diagnostics.seconds = time.perf_counter() - began
        progress(1.0)
        return result

    def summarise(self, record: Record, spec: Spec, progress: Progress) -> Summary:
        """The summary alone: no arrays, no model and nothing to plot."""
        with _as_fit_failed():
            return self._solve(modes_of, record, spec, progress, "summary").summary()

    # numpy gets only small matrices, and its idle threads would spin against torch's.
    @ThreadpoolController().wrap(limits=1, user_api="blas")
    def _solve(
        self, method: Method, record: Record, spec: Spec, progress: Progress, keep: Keep
    ) -> Assembly:
        model = self.model
        check(record, spec, keep, model)
        spec = model.spec if model else spec
        device = devices.choose(self.device, record, spec)
        progress(0.0)
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            # Seeding every kind of device takes a millisecond.
            (torch.default_generator if device.type == "cpu" else torch).manual_seed(spec.seed)
            policy = Policy.of(spec, self.needs_modes)
            cleaned = clean(record, policy, device, lambda: progress(0.0))
            if model is None:
                _check_enough_channels(cleaned, spec)
            else:
                cleaned = _as_when_fitted(cleaned, record, model)
            task = Task(
                signals=cleaned.signals,
                channels=tuple(record.channels[index] for index in cleaned.used),
                sample_rate=record.sample_rate or 1.0,
                labels=None
                if record.labels is None
                else torch.tensor(record.labels, device=device),
                spec=spec,
                progress=progress,
                most_sources=most_sources(record.samples, keep == "all"),
                with_arrays=keep == "all",
                fitted=model.arrays if model else None,
                expected_frequencies=tuple(self.expected_frequencies),
                needs_modes=self.needs_modes,
                has_shared_spikes=cleaned.has_shared_spikes,
                highest_frequency=cleaned.highest_frequency,
            )
            return Assembly(record, cleaned, task, method(task))


@contextmanager
def _as_fit_failed() -> Iterator[None]:
    try:
        yield
    except (ValidationError, torch.linalg.LinAlgError) as error:
        raise FitFailed(NOT_FINITE) from error


def _check_enough_channels(cleaned: Cleaned, spec: Spec) -> None:
    if spec.sources == "auto" or METHODS[spec.method].more_sources_than_channels:
        return
    if spec.sources > len(cleaned.used):
        raise InvalidRecord(
            f"{spec.method} needs a channel for each of {spec.sources} sources, and only "
            f"{len(cleaned.used)} are neither dead nor a copy. Ask for fewer, or use half-avae."
        )


def _as_when_fitted(cleaned: Cleaned, record: Record, model: FittedModel) -> Cleaned:
    used = [record.channels.index(name) for name in model.channels]
    dead = [record.channels[index] for index in used if cleaned.health[index].status == "dead"]
    if len(dead) == len(used) or (dead and not METHODS[model.spec.method].takes_gaps):
        raise InvalidRecord(f"The model needs channels that are dead in this record: {dead}.")
    return cleaned.rescaled(used, model.arrays["record.centres"], model.arrays["record.scales"])
