"""One mode from its parts in the set-ups, and one result from the set-ups' results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unbraid_core.campaign.scaling import scale_parts
from unbraid_core.campaign.shapes import complex_shape, on_channels
from unbraid_core.modal.shapes import mac, mpc, signed
from unbraid_core.types.campaign import Setup
from unbraid_core.types.messages import listing
from unbraid_core.types.result import (
    Candidate,
    ChannelHealth,
    Loss,
    Notice,
    Result,
    Sketch,
    Source,
    Summary,
)

# No sensor is placed or calibrated better than this share of a shape's rms.
LEAST_SHAPE_ERROR = 0.002
# A part whose scale has a larger relative error gets a warning.
LOOSE_SCALE = 0.25
# So does one whose references agree less, if the misfit shows that noise is not the reason.
LEAST_REFERENCE_MAC, MOST_MISFIT = 0.8, 9.0


@dataclass(frozen=True)
class Part:
    """A mode as one set-up measured it: source `place` of `result`."""

    result: Result
    place: int

    @property
    def source(self) -> Source:
        return self.result.summary.sources[self.place]


@dataclass(frozen=True)
class Mode:
    """A merged mode. The rest is by set-up: a part's shape is its scale times the merged one."""

    source: Source
    parts: dict[int, Part]
    scales: dict[int, complex]
    scale_sds: dict[int, float]
    reference_macs: dict[int, float]
    misfit: float


def merge_mode(
    parts: dict[int, Part], confidence: float, channels: list[str], rms: np.ndarray
) -> Mode:
    sources = [part.source for part in parts.values()]
    shapes, sds = np.array([_shape_and_sd(part, channels) for part in parts.values()]).swapaxes(
        0, 1
    )
    shapes, sds = shapes / rms, sds.real / rms
    least = LEAST_SHAPE_ERROR * np.sqrt(np.nanmean(np.abs(shapes) ** 2, axis=1, keepdims=True))
    scaled = scale_parts(shapes, np.hypot(sds, least))
    balanced = np.nan_to_num(scaled.shape)
    # As real as it can be, with the largest value positive, as in any result.
    turn = np.exp(-0.5j * np.angle(balanced @ balanced))
    real = (balanced * turn * rms).real
    turn *= np.sign(real[np.abs(real).argmax()])
    amplitudes, phases = signed(balanced * turn * rms)
    # Where nothing was measured, any value that the rest of the shape takes is possible.
    shape_sd = np.nan_to_num(scaled.shape_sd, nan=np.abs(balanced).max()) * rms
    frequency, frequency_sd = _pooled([(s.frequency, s.frequency_sd) for s in sources])
    damping, damping_sd = _pooled([(s.damping_ratio, s.damping_ratio_sd) for s in sources])
    source = Source(
        kind="mode",
        prior=sources[0].prior,
        explained_variance=float(np.mean([each.explained_variance for each in sources])),
        frequency=frequency,
        frequency_sd=frequency_sd,
        damping_ratio=damping,
        damping_ratio_sd=damping_sd,
        shape=amplitudes.tolist(),
        phases=phases.tolist(),
        shape_sd=shape_sd.tolist(),
        mpc=float(mpc(balanced)),
        confidence=confidence,
    )
    shared = np.where(np.isfinite(shapes).sum(0) > 1, shapes, np.nan)
    macs = mac(shared, scaled.shape[None])[:, 0]
    return Mode(
        source,
        parts,
        dict(zip(parts, scaled.scales / turn, strict=True)),
        dict(zip(parts, scaled.scale_sd, strict=True)),
        {k: m for k, m, row in zip(parts, macs, shared, strict=True) if np.isfinite(row).sum() > 1},
        scaled.misfit,
    )


def _shape_and_sd(part: Part, channels: list[str]) -> tuple[np.ndarray, np.ndarray]:
    summary, shape = part.result.summary, complex_shape(part.source)
    sd = np.array(part.source.shape_sd or np.zeros(len(shape)))
    return on_channels(shape, summary, channels), on_channels(sd, summary, channels)


def _pooled(estimates: Sequence[tuple[float | None, float | None]]) -> tuple[float, float]:
    """The mean of positive estimates whose true values differ too, and its standard deviation.

    DerSimonian and Laird's random-effects mean, of the logarithms.
    """
    values, sds = np.nan_to_num(np.array(estimates, float)).clip(1e-12).T
    logs, variances = np.log(values), (sds / values).clip(1e-6, 1e3) ** 2
    if len(logs) > 1:
        weights = 1 / variances
        excess = weights @ (logs - np.average(logs, weights=weights)) ** 2 - (len(logs) - 1)
        pairs = np.triu(np.outer(weights, weights), 1).sum()
        variances = variances + max(0, excess) * weights.sum() / (2 * pairs)
    mean = np.exp(np.average(logs, weights=1 / variances))
    return float(mean), float(mean / np.sqrt((1 / variances).sum()))


def merged_result(
    modes: list[Mode],
    candidates: list[Candidate],
    results: Sequence[Result],
    names: list[str],
    channels: list[str],
) -> Result:
    summaries = [result.summary for result in results]
    facts = [summary.diagnostics for summary in summaries]
    sources = [mode.source for mode in modes]

    def mean(rows: list) -> list[float]:
        """Each channel's mean over the set-ups in which it worked."""
        spread = [on_channels(r, s, channels) for r, s in zip(rows, summaries, strict=True)]
        return np.ma.masked_invalid(spread).mean(0).filled(0.0).tolist()

    noises = [summary.noise_variances for summary in summaries]
    shares = [each.explained_variance for each in facts if each.explained_variance is not None]
    units = {c: u for each in facts for c, u in zip(each.channels, each.units or (), strict=False)}
    summary = Summary(
        length_scales=[_decay_time(source) for source in sources],
        mixing=np.reshape([complex_shape(s).real for s in sources], (-1, len(channels))).T.tolist(),
        offsets=mean([summary.offsets for summary in summaries]),
        noise_variances=None if None in noises else mean(noises),
        sources=sources,
        candidates=sorted(candidates, key=lambda candidate: candidate.frequency),
        channel_health=[_health(name, summaries) for name in channels],
        warnings=[*_shape_warnings(modes, names), *_own_warnings(summaries, names)],
        diagnostics=facts[0].model_copy(
            update={
                "samples": sum(each.samples for each in facts),
                "channels": channels,
                "converged": all(each.converged for each in facts),
                "loss": Loss(),
                "explained_variance": float(np.mean(shares)) if shares else None,
                "dataset": None,
                "units": [units.get(name, "") for name in channels] if units else None,
            }
        ),
        setups=[
            Setup(
                name=names[setup],
                channels=own.channels,
                samples=own.samples,
                frequencies=[
                    mode.parts[setup].source.frequency if setup in mode.parts else None
                    for mode in modes
                ],
                reference_macs=[mode.reference_macs.get(setup) for mode in modes],
            )
            for setup, own in enumerate(facts)
        ],
    )
    return Result(summary, None, None, None, _mean_sketch([result.sketch for result in results]))


def _decay_time(mode: Source) -> float | None:
    rate = 2 * np.pi * (mode.frequency or 0) * (mode.damping_ratio or 0)
    return 1 / rate if rate else None


def _health(channel: str, summaries: Sequence[Summary]) -> ChannelHealth:
    """Over the set-ups in which the channel worked."""
    own = [
        summary.channel_health[summary.diagnostics.channels.index(channel)]
        for summary in summaries
        if channel in summary.diagnostics.channels
    ]
    own = [each for each in own if each.status != "dead"]
    if not own:
        return ChannelHealth(rms=0, missing=0, status="dead")
    return ChannelHealth(
        rms=float(np.mean([each.rms for each in own])),
        missing=float(np.mean([each.missing for each in own])),
        status=next((each.status for each in own if each.status != "ok"), "ok"),
    )


def _mean_sketch(sketches: Sequence[Sketch]) -> Sketch:
    """The set-ups' mean spectra."""
    grids = [sketch.frequencies for sketch in sketches]
    grid, measured = _mean_curves(grids, [sketch.measured for sketch in sketches])
    _, fitted = _mean_curves(grids, [sketch.fitted for sketch in sketches])
    singular_grid, singular = _mean_curves(
        [sketch.singular_frequencies for sketch in sketches],
        [sketch.singular_values for sketch in sketches],
    )
    return Sketch(
        grid, measured, fitted, singular_frequencies=singular_grid, singular_values=singular
    )


def _mean_curves(grids: list[Any], curves: list[Any]) -> tuple[Any, Any]:
    """Of a curve or a stack of them, at the frequencies that all hold. None if one has none."""
    if any(own is None for own in curves):
        return None, None
    grid = min(grids, key=np.max)
    stacks = [
        [np.interp(grid, at, row) for row in np.atleast_2d(own)]
        for at, own in zip(grids, curves, strict=True)
    ]
    mean = np.mean([stack[: min(map(len, stacks))] for stack in stacks], 0)
    return grid, mean if curves[0].ndim == 2 else mean[0]


def _shape_warnings(modes: list[Mode], names: list[str]) -> list[Notice]:
    absent, loose, unlike = [], [], []
    for mode in modes:
        for setup, name in enumerate(names):
            if setup not in mode.parts:
                absent.append((mode, name))
            elif (
                mode.misfit > MOST_MISFIT
                and mode.reference_macs.get(setup, 1) < LEAST_REFERENCE_MAC
            ):
                unlike.append((mode, name))
            elif mode.scale_sds[setup] > LOOSE_SCALE:
                loose.append((mode, name))
    messages = {
        "mode_not_in_setup": (
            absent,
            "Some set-ups do not show a mode that others do: {}. Its shape is 0, with a large "
            "shape_sd, at the channels that only they have. Measure there for longer.",
        ),
        "weak_references": (
            loose,
            "The references say little of how to scale some parts of a shape: {}. Their size and "
            "sign are uncertain, as shape_sd shows. Put a reference where these modes move.",
        ),
        "references_disagree": (
            unlike,
            "The references move differently from one set-up to another: {}. Check that none was "
            "moved, turned or misnamed.",
        ),
    }
    return [
        Notice(code=code, message=text.format(_places(cases)))
        for code, (cases, text) in messages.items()
        if cases
    ]


def _places(cases: list[tuple[Mode, str]]) -> str:
    by_mode: dict[float | None, list[str]] = {}
    for mode, name in cases:
        by_mode.setdefault(mode.source.frequency, []).append(name)
    return listing(f"the mode at {f:.4g} in {' and '.join(own)}" for f, own in by_mode.items())


def _own_warnings(summaries: Sequence[Summary], names: list[str]) -> list[Notice]:
    """Each set-up's warnings under its name, and what it holds beside modes."""
    holders: dict[tuple[str, str], list[str]] = {}
    for name, summary in zip(names, summaries, strict=True):
        notices = [(notice.code, notice.message) for notice in summary.warnings]
        if lines := [f"{s.frequency:.4g}" for s in summary.sources if s.kind == "harmonic"]:
            notices.append(("left_out", f"Left out the harmonics at {listing(lines)}: no modes."))
        for notice in notices:
            holders.setdefault(notice, []).append(name)
    return [
        Notice(code=code, message=text if own == names else f"In {listing(own)}: {text}")
        for (code, text), own in holders.items()
    ]
