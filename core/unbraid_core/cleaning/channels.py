"""Standardise a record's channels, and find the dead, doubled and clipped ones."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unbraid_core.devices import blocks
from unbraid_core.limits import FEWEST_SAMPLES
from unbraid_core.types.record import Record
from unbraid_core.types.result import ChannelHealth, Notice

GLIMPSE = 4096  # samples that give a first idea of a channel
# No converter spans this many times a channel's usual range: such a value is an error code.
IMPOSSIBLE = 1e7
# What is left of a copy, as a share of its variance, once the original is taken off.
COPY_RESIDUAL = 1e-9


@dataclass(frozen=True)
class Screened:
    """`signals` holds the `used` channels, standardised.

    A record's channel is `centres + gains @ signals`; `gains` is (channels, used), so that a
    dead channel is a row of zeros and a doubled one repeats its original.
    """

    signals: Tensor
    used: list[int]
    centres: np.ndarray
    gains: np.ndarray
    health: list[ChannelHealth]
    warnings: list[Notice]

    @property
    def scales(self) -> np.ndarray:
        return self.gains[self.used].diagonal()


def screen(record: Record, device: torch.device, takes_gaps: bool) -> Screened:
    """Standardise each channel, and leave out those that hold nothing of their own."""
    signals, centres, spreads, missing, notices = _standardise(record, device, takes_gaps)
    alive = (spreads > 0) & (record.samples * (1 - missing) > FEWEST_SAMPLES - 0.5)
    originals = _originals(signals, alive)
    used = [index for index in np.flatnonzero(alive).tolist() if index not in originals]
    gains, health = np.zeros((len(signals), len(used))), []
    for index, name in enumerate(record.channels):
        status = "ok"
        if not alive[index]:
            status, message = "dead", f"{name} is constant or missing, and was left out."
        elif index in originals:
            original, sign = originals[index]
            gains[index, used.index(original)] = sign * spreads[index]
            status = "duplicate"
            message = f"{name} is a copy of {record.channels[original]}, and was counted once."
        else:
            gains[index, used.index(index)] = spreads[index]
            if (flat := clipped(signals[index])) is not None:
                status = "clipped"
                message = f"{name} is clipped in {int(flat.sum()):,} samples. Widen its range."
        if status != "ok":
            notices.append(Notice(code=f"{status}_channel", message=message))
        facts = {"rms": spreads[index], "missing": missing[index], "status": status}
        health.append(ChannelHealth.model_validate(facts))
    kept = signals if len(used) == len(signals) else signals[used]
    return Screened(kept, used, centres, gains, health, notices)


def rescale(
    screened: Screened, used: list[int], centres: np.ndarray, scales: np.ndarray
) -> Screened:
    """The channels that a model was fitted on, scaled as they were then. A dead one is NaN."""
    signals = screened.signals.new_full((len(used), screened.signals.shape[1]), torch.nan)
    gains, new_centres = np.zeros((len(screened.centres), len(used))), screened.centres.copy()
    for row, (index, centre, scale) in enumerate(zip(used, centres, scales, strict=True)):
        gains[index, row], new_centres[index] = scale, centre
        for column in np.flatnonzero(screened.gains[index]):
            shift = (screened.centres[index] - centre) / scale
            signals[row] = (
                screened.signals[column] * (screened.gains[index, column] / scale) + shift
            )
    return Screened(signals, used, new_centres, gains, screened.health, screened.warnings)


def clipped(channel: Tensor) -> Tensor | None:
    """Where a standardised channel sits on its converter's limit, if it has one.

    A limit shows as a pile of equal extreme values, well above what lies just inside them.
    """
    glimpse = channel[:: max(1, len(channel) // (16 * GLIMPSE))].cpu().numpy()
    limits = []
    for values in (glimpse, -glimpse):
        top = np.fmax.reduce(values)
        pile = np.count_nonzero(values == top)
        # A square wave or a flag lives at its extremes, and is not clipped.
        if 5 <= pile < len(values) / 4:
            inside = values[values < top]
            step = max(top - inside.max(initial=0), 0.01 * top)
            if pile > 3 * np.count_nonzero(inside >= top - 1.01 * step) > 0:
                limits.append(float(top if values is glimpse else -top))
    return torch.isin(channel, channel.new_tensor(limits)) if limits else None


def _standardise(
    record: Record, device: torch.device, takes_gaps: bool
) -> tuple[Tensor, np.ndarray, np.ndarray, np.ndarray, list[Notice]]:
    """Float32 signals, then each channel's mean, rms and missing share."""
    pivots, ranges, usual = _first_idea(record.signals)
    source = _as_tensor(record.signals).to(device)
    pivot, factor = (source.new_tensor(values)[:, None] for values in (pivots, 1 / ranges))
    signals = torch.empty(source.shape, dtype=torch.float32, device=device)
    for block in blocks(record.samples, len(source), device):
        # Centred before rounding, so that a large offset costs no digits.
        signals[:, block] = (source[:, block] - pivot).mul_(factor)
    notices = []
    count, mean, variance, peak = _moments(signals)
    for index in np.flatnonzero((peak > IMPOSSIBLE) & usual & takes_gaps):
        codes = signals[index].abs() > IMPOSSIBLE
        signals[index].masked_fill_(codes, torch.nan)
        message = (
            f"{record.channels[index]} has {int(codes.sum()):,} values far beyond any sensor's "
            "range, which were taken as missing."
        )
        notices.append(Notice(code="error_codes", message=message))
    if notices:
        count, mean, variance, peak = _moments(signals)
    spread = np.sqrt(variance)
    signals.sub_(signals.new_tensor(mean)[:, None])
    signals.div_(signals.new_tensor(np.where(spread > 0, spread, 1))[:, None])
    return signals, pivots + mean * ranges, spread * ranges, 1 - count / record.samples, notices


def _first_idea(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each channel's middle and range, and whether that range is its usual one."""
    pivots, ranges, usual = np.zeros(len(rows)), np.ones(len(rows)), np.zeros(len(rows), bool)
    for index, row in enumerate(rows):
        for values in (row[:: max(1, len(row) // GLIMPSE)], row):
            values = np.sort(values[~np.isnan(values)])
            if len(values):
                tail = len(values) // 50
                pivots[index] = values[len(values) // 2]
                inner = float(values[-1 - tail]) - float(values[tail])
                if whole := float(values[-1]) - float(values[0]):
                    ranges[index], usual[index] = inner or whole, inner > 0
                    break
    return pivots, np.maximum(ranges, np.finfo(rows.dtype).tiny), usual


def _as_tensor(array: np.ndarray) -> Tensor:
    if min(array.strides) < 0:
        array = array.copy()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def _moments(signals: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Count, mean, variance and largest size of each row's present values."""
    sums = signals.new_zeros(3, len(signals), dtype=torch.float64)
    peak = signals.new_zeros(len(signals))
    for block in blocks(signals.shape[1], len(signals), signals.device):
        part = signals[:, block]
        sums[0] += part.shape[1]
        if (total := part.sum(1)).isnan().any():
            sums[0] -= part.isnan().sum(1)
            part = part.nan_to_num(0, torch.inf, -torch.inf)
            total = part.sum(1)
        sums[1] += total
        sums[2] += part.square().sum(1)
        peak = torch.maximum(peak, torch.maximum(part.amax(1), -part.amin(1)))
    count, total, squares = sums.cpu().numpy()
    mean = total / np.maximum(count, 1)
    with np.errstate(invalid="ignore"):
        variance = np.maximum(squares / np.maximum(count, 1) - mean**2, 0)
    return count, mean, variance, peak.cpu().numpy()


def _originals(signals: Tensor, alive: np.ndarray) -> dict[int, tuple[int, float]]:
    """Each channel that is a scaled copy of an earlier one -> that one, and the copy's sign."""
    glimpse = signals[:, :: max(1, signals.shape[1] // GLIMPSE)].nan_to_num().double()
    glimpse = torch.nn.functional.normalize(glimpse, dim=1)
    cosines = (glimpse @ glimpse.T).cpu().numpy()
    originals: dict[int, tuple[int, float]] = {}
    suspects = np.tril(np.abs(cosines) > 1 - 1e-6, -1) & np.outer(alive, alive)
    for copy, original in np.argwhere(suspects).tolist():
        if copy not in originals and original not in originals:
            sign = float(np.sign(cosines[copy, original]))
            left = signals[copy].nan_to_num() - sign * signals[original].nan_to_num()
            if left.square().mean() < COPY_RESIDUAL:
                originals[copy] = original, sign
    return originals
