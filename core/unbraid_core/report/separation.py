"""The report of one separation."""

import json

import numpy as np

from unbraid_core.report import figures, mac, sound, windows, wireframe, wording
from unbraid_core.report.pages import templates
from unbraid_core.types.catalogue import COMMON_OPTIONS, METHODS
from unbraid_core.types.result import Sketch, Summary
from unbraid_core.types.spec import Spec


def render(
    summary: Summary,
    sketch: Sketch,
    spec: Spec,
    title: str = "",
    means: np.ndarray | None = None,
    *,
    interactive: bool = False,
) -> str:
    """One HTML page, whose size does not grow with the record's length.

    With `means`, sources that are sound get a player. `interactive` adds the data with which the
    console zooms charts and turns shapes.
    """
    return templates.get_template("separation.html").render(
        title=title or "Separation report",
        summary=summary,
        sketch=sketch,
        interactive=interactive,
        figures=figures,
        mac=mac,
        windows=windows,
        wireframe=wireframe.of(summary),
        excerpts=sound.excerpts(summary, means),
        method=METHODS[summary.diagnostics.method],
        warnings=_by_code(summary),
        settings=_settings(summary, spec),
        run=_run(summary),
    )


def _by_code(summary: Summary) -> dict[str, list[str]]:
    """Warnings of one kind go together, so that fifty dead channels hide nothing else."""
    groups: dict[str, list[str]] = {}
    for notice in summary.warnings:
        groups.setdefault(notice.code, []).append(notice.message)
    return groups


def _settings(summary: Summary, spec: Spec) -> dict[str, str]:
    method = summary.diagnostics.method
    if spec.from_job is not None:
        return {"method": method, "from_job": spec.from_job}
    values = spec.model_dump(mode="json", exclude_none=True)
    if spec.shared_variance:
        values["posterior"] = "shared-variance"
    taken = (*COMMON_OPTIONS, *METHODS[method].options)
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in values.items()
        if name in taken
    }


def _run(summary: Summary) -> dict[str, str]:
    facts = summary.diagnostics
    run = {"converged": "yes" if facts.converged else "no"}
    if facts.explained_variance is not None:
        run["explained"] = f"{wording.percent(facts.explained_variance)}% of the record"
    read = {
        "dataset": facts.dataset,
        "window": facts.window and "{:g} to {:g} s".format(*facts.window),
        "recorded": facts.recorded_at and f"{wording.moment(facts.recorded_at)} UTC",
        "started from": facts.start,
    }
    run |= {name: value for name, value in read.items() if value}
    for name, value in facts.loss.model_dump(exclude_none=True).items():
        run["ELBO" if name == "elbo" else f"{name} term"] = wording.number(value, 5)
    time = wording.duration(facts.seconds)
    return run | {"time": f"{time} on {facts.device}", "version": facts.version}
