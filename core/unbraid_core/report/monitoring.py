"""The pages of monitoring: one structure over time, and the whole fleet."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote

from unbraid_core.monitoring.baseline import Baseline
from unbraid_core.monitoring.status import Standing
from unbraid_core.report import wording
from unbraid_core.report.pages import templates
from unbraid_core.report.timeline import Timeline
from unbraid_core.report.wording import Table

URGENCY = ("changed", "unknown", "ok")


def render_history(
    standing: Standing, baseline: Baseline, entries: Iterable[dict[str, Any]]
) -> str:
    """One HTML page, whose size does not grow with the history's length."""
    timeline = Timeline(
        [mode.mode_id for mode in baseline.modes], list(baseline.conditions), entries
    )
    return templates.get_template("history.html").render(
        title=standing.name,
        standing=standing,
        baseline=baseline,
        timeline=timeline,
        modes=_mode_table(standing, baseline, timeline),
        facts=_facts(baseline),
    )


def render_fleet(fleet: Sequence[Standing], now: datetime) -> str:
    return templates.get_template("fleet.html").render(
        title="Structures",
        fleet=sorted(fleet, key=lambda each: (URGENCY.index(each.state), -each.changed_in_a_row)),
        counts={state: sum(each.state == state for each in fleet) for state in URGENCY},
        now=now,
        link=lambda name: f"baselines/{quote(name, safe='')}/report",
    )


def _mode_table(standing: Standing, baseline: Baseline, timeline: Timeline) -> Table:
    states = dict.fromkeys(standing.unseen_modes, "not seen")
    states |= dict.fromkeys(standing.changed_modes, "changed")
    headings = ["Mode", "Last record", f"Frequency ({baseline.unit})", "Scatter (%)", "Damping (%)"]
    rows = [
        [
            mode.mode_id,
            states.get(mode.mode_id, "ok" if standing.records_compared else wording.ABSENT),
            wording.number(mode.frequency, 5),
            wording.number(100 * mode.scatter, 2),
            wording.number(100 * mode.damping_ratio, 2),
            *(f"{count:,}" for count in timeline.counts(mode.mode_id)),
        ]
        for mode in baseline.modes
    ]
    return Table([*headings, "Times seen", "Alarms"], rows)


def _facts(baseline: Baseline) -> dict[str, str]:
    times = [record.recorded_at for record in baseline.records]
    facts = {
        "healthy records": f"{len(times):,}, from {min(times):%Y-%m-%d} to {max(times):%Y-%m-%d}",
        "channels": ", ".join(baseline.channels),
        "false alarms": f"at most {100 * baseline.false_alarm_rate:g}% of records",
        "persistence": f"{wording.counted(baseline.persistence, 'record')} in a row",
    }
    if baseline.conditions:
        ranges = baseline.conditions.items()
        facts["conditions"] = "; ".join(f"{n} from {a:.4g} to {b:.4g}" for n, (a, b) in ranges)
    if (chance := sum(knee.weight for knee in baseline.knees)) > 0.5:
        at = sum(knee.at * knee.weight for knee in baseline.knees) / chance
        facts["knee"] = f"{baseline.knees[0].condition} near {at:z.3g}"
    return facts
