"""A record whose channels take turns is a roving test in one table. Cut it into its set-ups."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from unbraid_core.campaign.merging import Mode
from unbraid_core.campaign.setups import Fit, merge
from unbraid_core.limits import most_sources
from unbraid_core.progress import Progress
from unbraid_core.types.campaign import MOST_SETUPS
from unbraid_core.types.record import Record, varies
from unbraid_core.types.request import Keep
from unbraid_core.types.result import Notice, Result
from unbraid_core.types.spec import Spec

# A gap or a stretch with fewer samples than this, or under this share of the record, is no turn.
SHORTEST, SHORTEST_SHARE = 256, 0.005
# The share of a turn, at each end, that may overlap the next.
OVERLAP = 0.1
# A channel belongs to a set-up for at least this share of which it is present.
PRESENT = 0.25

Turn = tuple[slice, list[int]]
"""The samples and the channels of one set-up."""


def separate_turns(
    record: Record, spec: Spec, fit: Fit, progress: Progress, keep: Keep
) -> Result | None:
    """None where the channels do not take turns, or the record holds no modes."""
    turns = find_turns(record.signals) if spec.finds_modes else []
    if not turns:
        return None
    setups = [
        Record(
            record.signals[own, span], tuple(record.channels[c] for c in own), record.sample_rate
        )
        for span, own in turns
    ]
    result, modes = merge(setups, spec, fit, progress, keep, record.channels)
    if not modes or len(modes) > most_sources(record.samples, keep == "all"):
        return None
    taking_turns = Notice(
        code="channels_take_turns",
        message=f"The channels take turns, so the record was cut into {len(turns)} set-ups and "
        "their modes were merged. Other sources are left out.",
    )
    summary = result.summary
    summary.warnings[:0] = [*record.warnings, taking_turns]
    for health, row in zip(summary.channel_health, record.signals, strict=True):
        health.missing = float(np.isnan(row).mean())
    if keep == "summary":
        return result
    means, variances = _joined(modes, turns, record.samples)
    return replace(result, means=means, variances=variances)


def find_turns(signals: np.ndarray) -> list[Turn]:
    """Empty unless some two channels are never in one set-up."""
    if not np.isnan(signals.min()):
        return []
    samples = signals.shape[1]
    shortest = max(SHORTEST, SHORTEST_SHARE * samples)
    runs = [_runs(row, shortest) for row in signals]
    turns: list[Turn] = []
    for start, end in pairwise([0, *_cuts([run for own in runs for run in own]), samples]):
        present = [
            channel
            for channel, own in enumerate(runs)
            if any(
                min(b, end) - max(a, start) >= min(PRESENT * (end - start), (b - a) / 2)
                for a, b in own
            )
            and varies(signals[channel, start:end])
        ]
        before = set(turns[-1][1]) if turns else None
        if before is not None and (before <= set(present) or before >= set(present)):
            turns[-1] = slice(turns[-1][0].start, end), sorted({*before, *present})
        else:
            turns.append((slice(start, end), present))
    member = np.array([[c in own for c in range(len(signals))] for _, own in turns], float)
    member = member[:, member.any(0)]
    apart = (member.T @ member == 0).any()
    return turns if apart and len(turns) <= MOST_SETUPS else []


def _runs(row: np.ndarray, shortest: float) -> list[tuple[int, int]]:
    """The long stretches in which a channel is present, short gaps counted as present."""
    edges = np.flatnonzero(np.diff(~np.isnan(row), prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    long_gap = starts[1:] - ends[:-1] >= shortest
    starts, ends = np.r_[starts[:1], starts[1:][long_gap]], np.r_[ends[:-1][long_gap], ends[-1:]]
    return [
        (a, b) for a, b in zip(starts.tolist(), ends.tolist(), strict=True) if b - a >= shortest
    ]


def _cuts(runs: list[tuple[int, int]]) -> list[int]:
    """Where a run starts after another has ended, or all but ended."""
    cuts: list[int] = []
    ends: list[float] = []
    for start, end in sorted(runs):
        slack = OVERLAP * (end - start)
        if ends and min(ends) <= start + slack and start > max(cuts, default=0):
            cuts.append(start)
            ends = [each for each in ends if each > start + slack]
        ends.append(end)
    return cuts


def _joined(modes: list[Mode], turns: list[Turn], samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Each set-up's responses at the merged scale. Where a mode was not seen, its prior."""
    means = np.zeros((len(modes), samples), np.float32)
    variances = np.ones_like(means)
    for row, mode in enumerate(modes):
        for setup, part in mode.parts.items():
            assert part.result.means is not None
            assert part.result.variances is not None
            scale = np.copysign(abs(mode.scales[setup]), mode.scales[setup].real)
            means[row, turns[setup][0]] = scale * part.result.means[part.place]
            variances[row, turns[setup][0]] = scale**2 * part.result.variances[part.place]
    return means, variances
