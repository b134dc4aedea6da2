"""Numbers and findings as people read them, in the report and on the terminal alike."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import median_low

from unbraid_core.types.result import ModeComparison, Summary

ABSENT = "–"
NOUNS = {"smooth": "smooth source", "broadband": "broadband source"}


@dataclass(frozen=True)
class Table:
    """Cells of plain text. Each row has a name, then a kind or a state, then figures."""

    headings: list[str]
    rows: list[list[str]]

    def trimmed(self) -> "Table":
        """Without the columns that hold nothing."""
        filled = [any(cell != ABSENT for cell in column) for column in zip(*self.rows, strict=True)]
        kept = [index for index, full in enumerate(filled) if full]
        rows = [[row[index] for index in kept] for row in self.rows]
        return Table([self.headings[index] for index in kept], rows)


def number(value: float | None, digits: int = 3) -> str:
    """So many significant digits, with an exponent only where zeros would pile up."""
    if value is None:
        return ABSENT
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e7:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(0, digits - 1 - _exponent(value, digits))}f}"


def measured(value: float | None, sd: float | None, scale: float = 1, digits: int = 3) -> str:
    """`value ± sd`: the deviation to two digits, and the value to the same place."""
    if value is None:
        return ABSENT
    if not sd:
        return number(value * scale, digits)
    value, sd = value * scale, sd * scale
    places = 1 - _exponent(sd, 2)
    if not -6 <= places <= 9:
        return f"{number(value, 8 if sd < value else 2)} ± {sd:.1e}"
    return " ± ".join(f"{round(part, places):,.{max(places, 0)}f}" for part in (value, sd))


def fixed(value: float | None, places: int) -> str:
    return ABSENT if value is None else f"{value:.{places}f}"


def percent(share: float | None, signed: bool = False) -> str:
    if share is None:
        return ABSENT
    if signed:
        return f"{100 * share:+z.2f}"
    return "<0.1" if 0 < share < 0.001 else f"{100 * share:.1f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def natural(name: str) -> list[tuple[int, str]]:
    """A key that sorts names as people count: pier-2 before pier-10."""
    parts = re.findall(r"\d+|\D+", name.casefold())
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in parts]


def units(summary: Summary) -> tuple[str, str]:
    """The units of time and of frequency."""
    return ("s", "Hz") if summary.diagnostics.sample_rate else ("samples", "cycles/sample")


def findings(summary: Summary) -> str:
    """Such as "4 modes and 1 harmonic"."""
    if summary.windows:
        counts = [[each.kind for each in w.sources].count("mode") for w in summary.windows]
        usual = counted(median_low(counts), "mode")
        return f"{counted(len(counts), 'window')}, typically with {usual},"
    kinds = Counter(source.kind for source in summary.sources)
    parts = [counted(count, NOUNS.get(kind, kind)) for kind, count in kinds.items()]
    if len(parts) < 2:
        return parts[0] if parts else "No sources"
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


def extent(summary: Summary) -> str:
    """Such as "3 channels, 30,000 samples at 100 Hz (5 min)"."""
    facts = summary.diagnostics
    text = f"{counted(len(facts.channels), 'channel')}, {counted(facts.samples, 'sample')}"
    if summary.setups:
        text = f"{counted(len(summary.setups), 'set-up')}, {text}"
    if not facts.sample_rate:
        return text
    return f"{text} at {facts.sample_rate:,.6g} Hz ({duration(facts.samples / facts.sample_rate)})"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.4g} {unit}"
    return f"{seconds:.3g} s"


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M}"


def ago(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= size:
            return f"{counted(int(seconds // size), unit)} ago"
    return "just now"


def source_table(summary: Summary) -> Table:
    time_unit, frequency_unit = units(summary)
    headings = ["Source", "Kind", f"Frequency ({frequency_unit})", "Damping (%)", "Variance (%)"]
    rows = [
        [
            str(index),
            source.kind,
            measured(source.frequency, source.frequency_sd, digits=5),
            measured(source.damping_ratio, source.damping_ratio_sd, scale=100),
            percent(source.explained_variance),
            fixed(source.mpc, 2),
            fixed(source.confidence, 2),
            # An oscillator's decay time says no more than its frequency and damping.
            number(length_scale if source.frequency is None else None),
        ]
        for index, (source, length_scale) in enumerate(
            zip(summary.sources, summary.length_scales, strict=True)
        )
    ]
    return Table([*headings, "MPC", "Confidence", f"Length scale ({time_unit})"], rows).trimmed()


def candidate_table(summary: Summary) -> Table:
    headings = ["Peak", "Kind", f"Frequency ({units(summary)[1]})", "Damping (%)", "Confidence"]
    rows = [
        [
            candidate_name(index),
            "candidate",
            number(peak.frequency, 4),
            number(100 * peak.damping_ratio, 2),
            fixed(peak.confidence, 2),
        ]
        for index, peak in enumerate(summary.candidates)
    ]
    return Table(headings, rows)


def candidate_name(index: int) -> str:
    """a, b, … z, aa: letters, so that no candidate is taken for a source."""
    return (candidate_name(index // 26 - 1) if index >= 26 else "") + chr(ord("a") + index % 26)


def pairing_table(summary: Summary) -> Table:
    unit = units(summary)[1]
    headings = ["Reference", "State", f"Reference ({unit})", "Source", f"Measured ({unit})"]
    rows = [
        [
            f"r{index}",
            "not seen" if pair.source is None else "paired",
            number(pair.reference_frequency, 4),
            ABSENT if pair.source is None else str(pair.source),
            number(None if pair.source is None else summary.sources[pair.source].frequency, 4),
            percent(pair.frequency_shift, signed=True),
            fixed(pair.mac, 3),
        ]
        for index, pair in enumerate(summary.pairing or ())
    ]
    return Table([*headings, "Frequency shift (%)", "MAC"], rows)


def setup_table(summary: Summary) -> Table:
    modes = [index for index, source in enumerate(summary.sources) if source.kind == "mode"]
    rows = []
    for setup in summary.setups or ():
        seen = [index for index in modes if setup.frequencies[index] is not None]
        shifts = [
            (setup.frequencies[i] or 0) / (summary.sources[i].frequency or 1) - 1 for i in seen
        ]
        macs = [mac for index in seen if (mac := setup.reference_macs[index]) is not None]
        rows.append(
            [
                setup.name,
                f"{len(seen)} of {len(modes)}",
                str(len(setup.channels)),
                f"{setup.samples:,}",
                percent(max(shifts, key=abs, default=None), signed=True),
                fixed(min(macs, default=None), 3),
            ]
        )
    headings = ["Set-up", "Modes seen", "Channels", "Samples", "Largest frequency shift (%)"]
    return Table([*headings, "Lowest MAC at the references"], rows).trimmed()


def comparison_table(summary: Summary) -> Table:
    expected = f"Expected ({units(summary)[1]})"
    headings = ["Mode", "State", "Source", expected, "Frequency shift (%)", "Damping shift (%)"]
    rows = [
        [
            mode.mode_id,
            _state(mode),
            ABSENT if mode.source is None else str(mode.source),
            number(mode.expected_frequency, 4),
            percent(mode.frequency_shift, signed=True),
            percent(mode.damping_shift, signed=True),
            fixed(mode.mac, 3),
        ]
        for mode in summary.comparison or ()
    ]
    return Table([*headings, "MAC"], rows)


def channel_table(summary: Summary, numbered: bool) -> Table:
    names = summary.diagnostics.channels
    if numbered:
        names = [f"{index}: {name}" for index, name in enumerate(names)]
    noises = [number(math.sqrt(max(noise, 0))) for noise in summary.noise_variances or ()]
    rows = [
        [name, health.status, number(health.rms), noise, percent(health.missing)]
        for name, health, noise in zip(
            names, summary.channel_health, noises or [ABSENT] * len(names), strict=True
        )
    ]
    return Table(["Channel", "Status", "RMS", "Noise RMS", "Missing (%)"], rows).trimmed()


def _state(mode: ModeComparison) -> str:
    if mode.changed:
        return "changed"
    return "not seen" if mode.source is None else "ok"


def _exponent(value: float, digits: int) -> int:
    """The power of ten of the first digit, once rounded: 0.0996 to two digits is 0.10."""
    return int(f"{value:.{digits - 1}e}".partition("e")[2])
