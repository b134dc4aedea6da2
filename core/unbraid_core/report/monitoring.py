"""The pages of monitoring: one structure over time, and the whole fleet.

With `interactive`, each is what the console shows: its links stay there, and its charts zoom.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

from unbraid_core.monitoring.baseline import Baseline
from unbraid_core.monitoring.status import Standing
from unbraid_core.report import wording
from unbraid_core.report.pages import templates
from unbraid_core.report.timeline import Timeline
from unbraid_core.report.wording import Table

URGENCY = ("changed", "overdue", "unknown", "ok")
# A history keeps only the code of each warning.
WARNINGS = {
    "channel_lost": "A channel was absent, dead or a copy, so the rest were used.",
    "condition_out_of_range": "A condition was outside the healthy range, so the band is wider.",
    "condition_missing": "A condition was missing, so the band is wider.",
    "condition_unused": "A condition was given that the baseline does not allow for.",
    "too_few_modes": "Too few of the usual modes were seen.",
    "small_baseline": "The baseline has so few records that only a large change shows.",
    "recorded_in_future": "The record is dated in the future. Check the logger’s clock.",
    "recorded_out_of_order": "The record is dated before earlier ones. Check the logger’s clock.",
}


def render_history(
    standing: Standing,
    baseline: Baseline,
    entries: Iterable[dict[str, Any]],
    *,
    interactive: bool = False,
) -> str:
    """One HTML page, whose size does not grow with the history's length."""
    now = datetime.now(UTC)
    timeline = Timeline(entries, baseline.persistence, now)
    console = "" if interactive else "../../"

    def between(first: datetime, last: datetime) -> str:
        stretch = urlencode({"from": _exactly(first), "to": _exactly(last)}, safe=":")
        return f"{console}{_in_console(standing.name)}?{stretch}"

    followed = [mode.mode_id for mode in baseline.modes]
    return templates.get_template("history.html").render(
        title=standing.name,
        interactive=interactive,
        now=now,
        standing=standing,
        label=_label(standing),
        baseline=baseline,
        timeline=timeline,
        charts={name: timeline.mode(name) for name in dict.fromkeys(followed + timeline.mode_ids)},
        followed=followed,
        modes=_mode_table(standing, baseline, timeline),
        facts=_facts(baseline),
        explained=_explained,
        console=console,
        here=console + _in_console(standing.name),
        between=between,
        exactly=_exactly,
    )


def render_fleet(fleet: Sequence[Standing], now: datetime, *, interactive: bool = False) -> str:
    def behind(each: Standing) -> bool:
        """A standing goes by when records arrive, so an archive that was just sent is ok."""
        if not (each.overdue_at and each.last_received_at and each.last_recorded_at):
            return False
        patience = each.overdue_at - each.last_received_at
        return each.state == "ok" and now - each.last_recorded_at > patience

    def order(each: Standing) -> tuple[object, ...]:
        seen = each.acknowledged is not None
        return URGENCY.index(_label(each)), seen, not behind(each), wording.natural(each.name)

    fleet = sorted(fleet, key=order)
    return templates.get_template("fleet.html").render(
        title="Structures",
        interactive=interactive,
        fleet=fleet,
        counts=Counter(map(_label, fleet)),
        now=now,
        label=_label,
        behind=behind,
        explained=_explained,
        link=_in_console
        if interactive
        else lambda name: f"baselines/{quote(name, safe='')}/report",
    )


def _label(standing: Standing) -> str:
    return "overdue" if standing.reason == "overdue" else standing.state


def _explained(codes: Iterable[str]) -> str:
    return " ".join(WARNINGS.get(code, f"{code.replace('_', ' ').capitalize()}.") for code in codes)


def _in_console(name: str) -> str:
    return f"#/structures/{quote(name, safe='')}"


def _exactly(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _mode_table(standing: Standing, baseline: Baseline, timeline: Timeline) -> Table:
    states = dict.fromkeys(standing.unseen_modes, "not seen")
    in_doubt = "changed" if standing.state == "changed" else "in doubt"
    states |= dict.fromkeys(standing.changed_modes, in_doubt)
    states |= {mode.mode_id: "dropped" for mode in baseline.dropped}
    rows = []
    for mode in (*baseline.modes, *baseline.dropped):
        found, expected = timeline.last_seen(mode.mode_id) or (None, None)
        rows.append(
            [
                mode.mode_id,
                states.get(mode.mode_id, "ok" if standing.records_compared else wording.ABSENT),
                wording.number(found, 5),
                wording.number(expected, 5),
                wording.percent(found and expected and found / expected - 1, signed=True),
                wording.number(mode.frequency, 5),
                wording.number(100 * mode.scatter, 2),
                wording.number(mode.damping_ratio and 100 * mode.damping_ratio, 2),
                *(f"{count:,}" for count in timeline.counts(mode.mode_id)),
            ]
        )
    latest = [f"Latest ({baseline.unit})", f"Expected ({baseline.unit})", "Shift (%)"]
    healthy = [f"Healthy ({baseline.unit})", "Healthy scatter (%)", "Healthy damping (%)"]
    return Table(["Mode", "State", *latest, *healthy, "Times seen", "Alarms"], rows).trimmed()


def _facts(baseline: Baseline) -> dict[str, str]:
    times = [record.recorded_at for record in baseline.records]
    facts = {
        "healthy records": f"{len(times):,}, from {min(times):%Y-%m-%d} to {max(times):%Y-%m-%d}",
        "channels": ", ".join(baseline.channels) or "none: it was made from observations",
        "false alarms": f"at most {100 * baseline.false_alarm_rate:g}% of records",
        "persistence": f"{wording.counted(baseline.persistence, 'record')} in a row",
    }
    if baseline.expected_every:
        facts["a record every"] = wording.duration(baseline.expected_every)
    if baseline.conditions:
        ranges = baseline.conditions.items()
        facts["conditions"] = "; ".join(f"{n} from {a:.4g} to {b:.4g}" for n, (a, b) in ranges)
    if (chance := sum(knee.weight for knee in baseline.knees)) > 0.5:
        at = sum(knee.at * knee.weight for knee in baseline.knees) / chance
        facts["knee"] = f"{baseline.knees[0].condition} near {at:z.3g}"
    return facts
