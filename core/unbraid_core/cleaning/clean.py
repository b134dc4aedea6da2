"""The one cleaning stage: it readies a record for any method, and says what was done to it."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from unbraid_core.cleaning import markers, notices, scaling
from unbraid_core.cleaning.channels import find_clipping, find_copies
from unbraid_core.cleaning.drift import find_drift, remove_drift
from unbraid_core.cleaning.gaps import bridged, times_with_gaps
from unbraid_core.cleaning.spikes import find_spikes
from unbraid_core.errors import InvalidRecord
from unbraid_core.limits import FEWEST_SAMPLES
from unbraid_core.progress import Tick
from unbraid_core.types.catalogue import METHODS
from unbraid_core.types.record import Record
from unbraid_core.types.result import ChannelHealth, Notice
from unbraid_core.types.spec import Spec


@dataclass(frozen=True)
class Policy:
    """Which repairs suit a request. What is a fault to one model is a source to another."""

    takes_gaps: bool  # if not, faulty samples are bridged and clipped ones stay
    models_time: bool  # its sources follow their past, so a spike is none of them
    wants_modes: bool  # nor is a spike that all channels saw
    removes_drift: bool

    @staticmethod
    def of(spec: Spec, needs_modes: bool = False) -> "Policy":
        models_time = spec.solver is not None and spec.prior != "gaussian-mixture"
        wants_modes = needs_modes or spec.prior == "oscillator" or spec.frequencies is not None
        # Where the caller counts the sources, the slowest movement may be one of them.
        counted = spec.sources != "auto" and spec.band is None and not wants_modes
        takes_gaps = METHODS[spec.method].takes_gaps
        return Policy(takes_gaps, models_time, wants_modes, models_time and not counted)


@dataclass(frozen=True)
class Cleaned:
    """`signals` holds the `used` channels, repaired and standardised.

    A record's channel is `centres + gains @ signals`; `gains` is (channels, used), so that a
    dead channel is a row of zeros and a doubled one repeats its original.
    """

    signals: Tensor
    used: list[int]
    centres: np.ndarray
    gains: np.ndarray
    health: list[ChannelHealth]
    warnings: list[Notice]
    has_shared_spikes: bool

    @property
    def scales(self) -> np.ndarray:
        return self.gains[self.used].diagonal()

    def rescaled(self, used: list[int], centres: np.ndarray, scales: np.ndarray) -> "Cleaned":
        """The channels that a model was fitted on, scaled as they were then. A dead one is NaN."""
        signals = self.signals.new_full((len(used), self.signals.shape[1]), torch.nan)
        gains, new_centres = np.zeros((len(self.centres), len(used))), self.centres.copy()
        for row, (index, centre, scale) in enumerate(zip(used, centres, scales, strict=True)):
            gains[index, row], new_centres[index] = scale, centre
            for column in np.flatnonzero(self.gains[index]):
                shift = (self.centres[index] - centre) / scale
                signals[row] = self.signals[column] * (self.gains[index, column] / scale) + shift
        return replace(self, signals=signals, used=used, centres=new_centres, gains=gains)


def clean(record: Record, policy: Policy, device: torch.device, tick: Tick) -> Cleaned:
    """Each step works in place, on the one copy that is made of the record."""
    names, warnings = record.channels, list[Notice]()
    signals, centres, units, (lows, highs, missing) = _read(record, device, warnings)
    alive = (lows < highs) & (record.samples - missing >= FEWEST_SAMPLES)
    if not alive.any():
        raise InvalidRecord(
            f"No channel has {FEWEST_SAMPLES} readings that vary, so there is nothing to separate. "
            "Check the logger."
        )
    copies = find_copies(signals, alive)
    used = [index for index in np.flatnonzero(alive).tolist() if index not in copies]
    statuses = ["ok"] * len(names)
    for index, name in enumerate(names):
        if not alive[index]:
            statuses[index] = "dead"
            warnings.append(notices.dead(name))
        elif index in copies:
            statuses[index] = "duplicate"
            warnings.append(notices.duplicate(name, names[copies[index][0]]))
        elif (flat := find_clipping(signals[index], lows[index], highs[index])) is not None:
            statuses[index] = "clipped"
            warnings.append(notices.clipped(name, int(flat.sum())))
            if policy.takes_gaps:
                signals[index].masked_fill_(flat, torch.nan)
    if len(used) < len(names):
        signals = signals[used]
    if gaps := int(missing[used].sum()):
        warnings.append(notices.gaps(gaps, policy.takes_gaps))
    shared_spikes = _repair(signals, [names[index] for index in used], policy, warnings)
    if not policy.takes_gaps:
        signals = bridged(signals, times_with_gaps(signals), tick)
    means, deviations = scaling.standardise(signals)

    gains = np.zeros((len(names), len(used)))
    for index, (original, offset, gain) in ({i: (i, 0.0, 1.0) for i in used} | copies).items():
        row = used.index(original)
        centres[index] += units[index] * (offset + gain * means[row])
        gains[index, row] = units[index] * gain * deviations[row]
    health = [
        ChannelHealth.model_validate({"rms": rms, "missing": share, "status": status})
        for rms, share, status in zip(
            np.abs(gains).sum(1), missing / record.samples, statuses, strict=True
        )
    ]
    return Cleaned(signals, used, centres, gains, health, warnings, shared_spikes)


def _read(
    record: Record, device: torch.device, warnings: list[Notice]
) -> tuple[Tensor, np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """What `scaling.centred` gives, with NaN for each marker, and the signals' `extremes`."""
    signals, centres, units = scaling.centred(record.signals, device)
    extremes = scaling.extremes(signals)
    found = markers.find_markers(record.signals, markers.suspects(signals, *extremes[:2]))
    if not found:
        return signals, centres, units, extremes
    count = 0
    for index, values in found.items():
        marked = np.isin(record.signals[index], values)
        row = np.where(marked, np.nan, record.signals[index])
        signals[index], centres[index], units[index] = (
            part[0] for part in scaling.centred(row[None], device)
        )
        count += int(marked.sum())
    warnings.append(notices.markers(record.channels, found, count))
    return signals, centres, units, scaling.extremes(signals)


def _repair(signals: Tensor, names: list[str], policy: Policy, warnings: list[Notice]) -> bool:
    """Repair spikes and drift. Returns whether spikes that the channels share were left in."""
    spikes, shared = find_spikes(signals)
    shared &= not policy.wants_modes
    if len(spikes) and not shared:
        outcome = "were left in, as they may be a source. The default model removes them"
        if policy.models_time:
            signals[spikes[:, 0], spikes[:, 1]] = torch.nan
            outcome = "were taken as missing samples"
        warnings.append(notices.spikes(names, spikes, outcome))
    if cubics := find_drift(signals):
        for row, cubic in cubics.items() if policy.removes_drift else ():
            remove_drift(signals[row], cubic)
        warnings.append(notices.drift(names, cubics, policy.removes_drift))
    return shared
