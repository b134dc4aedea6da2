"""The one cleaning stage: it readies a record for any method, and says what was done to it."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from unbraid_core.cleaning import notices, scaling
from unbraid_core.cleaning.channels import find_clipping, find_copies
from unbraid_core.cleaning.drift import find_drift, remove_drift
from unbraid_core.cleaning.gaps import bridged, times_with_gaps
from unbraid_core.cleaning.lags import find_lags, undo_lags
from unbraid_core.cleaning.markers import find_markers
from unbraid_core.cleaning.rates import find_clocks, resample
from unbraid_core.cleaning.spikes import find_spikes
from unbraid_core.errors import InvalidRecord
from unbraid_core.limits import FEWEST_SAMPLES
from unbraid_core.progress import Tick
from unbraid_core.types.catalogue import METHODS
from unbraid_core.types.record import Record
from unbraid_core.types.result import ChannelHealth, Notice
from unbraid_core.types.spec import Spec

TELLING_SHARE = 0.2  # of a channel's variance


@dataclass(frozen=True)
class Policy:
    """Which repairs suit a request. What is a fault to one model is a source to another."""

    takes_gaps: bool  # if not, faulty samples are bridged and clipped ones stay
    models_time: bool  # its sources follow their past, so spikes, holds and lags are faults
    wants_modes: bool  # so even a spike that all channels saw is a fault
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
    highest_frequency: float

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
    cleaner = _Cleaner(record, policy, device)
    cleaner.blank_markers()
    cleaner.choose_channels()
    if policy.models_time:
        cleaner.resample_slow_channels()
    cleaner.report_gaps()
    cleaner.blank_spikes()
    cleaner.remove_drift()
    if policy.models_time:
        cleaner.undo_lags(tick)
    return cleaner.finish(tick)


class _Cleaner:
    """Each step works in place, on the one copy that is made of the record.

    `signals` has a row for each of the `used` channels. All other arrays have one for each
    channel of the record. `read` describes the channels before any repair, markers aside.
    """

    def __init__(self, record: Record, policy: Policy, device: torch.device) -> None:
        self.record, self.policy, count = record, policy, len(record.channels)
        self.signals, self.centres, self.units = scaling.centred(record.signals, device)
        self.read = scaling.Statistics.of(self.signals)
        self.used, self.statuses, self.lags = list(range(count)), ["ok"] * count, np.zeros(count)
        self.copies: dict[int, tuple[int, float, float]] = {}
        self.warnings: list[Notice] = []
        self.gaps, self.has_shared_spikes, self.highest_frequency = 0, False, 0.5

    @property
    def names(self) -> list[str]:
        return [self.record.channels[index] for index in self.used]

    def blank_markers(self) -> None:
        rows, before = self.record.signals, self.read.missing.sum()
        if not (found := find_markers(rows, self.signals, self.read.lows, self.read.highs)):
            return
        for index, markers in found.items():
            # Centred again, since a marker that fills most of a channel was its median.
            row = np.where(np.isin(rows[index], markers), np.nan, rows[index])
            signals, centres, units = scaling.centred(row[None], self.signals.device)
            self.signals[index], self.centres[index] = signals[0], centres[0]
            self.units[index] = units[0]
        self.read = scaling.Statistics.of(self.signals)
        self.warnings.append(notices.markers(self.names, found, self.read.missing.sum() - before))

    def choose_channels(self) -> None:
        """Leave out the dead and the doubled channels, and blank the clipped samples."""
        signals, names = self.signals, self.names
        alive = (self.read.lows < self.read.highs) & (
            self.record.samples - self.read.missing >= FEWEST_SAMPLES
        )
        if not alive.any():
            raise InvalidRecord(
                f"No channel has {FEWEST_SAMPLES} readings that vary, so there is nothing to "
                "separate. Check the logger."
            )
        self.copies = find_copies(signals, alive)
        for index, (name, low, high) in enumerate(
            zip(names, self.read.lows, self.read.highs, strict=True)
        ):
            if not alive[index]:
                self.statuses[index] = "dead"
                self.warnings.append(notices.dead(name))
            elif index in self.copies:
                self.statuses[index] = "duplicate"
                self.warnings.append(notices.duplicate(name, names[self.copies[index][0]]))
            elif (flat := find_clipping(signals[index], low, high)) is not None:
                self.statuses[index] = "clipped"
                self.warnings.append(notices.clipped(name, int(flat.sum())))
                if self.policy.takes_gaps:
                    signals[index].masked_fill_(flat, torch.nan)
        self.used = [index for index in np.flatnonzero(alive).tolist() if index not in self.copies]
        if len(self.used) < len(names):
            self.signals = signals[self.used]
        self.gaps = int(self.read.missing[self.used].sum())

    def resample_slow_channels(self) -> None:
        if clocks := find_clocks(self.signals, self.read.missing[self.used] / self.record.samples):
            self.gaps -= int(self.read.missing[self.used][[*clocks]].sum())
            resample(self.signals, clocks)
            self.gaps += int(self.signals[[*clocks]].isnan().sum())
            self.warnings.append(notices.slow(self.names, clocks, self.record.sample_rate))
            if len(clocks) == len(self.used):
                self.highest_frequency = 0.5 / min(clock.period for clock in clocks.values())

    def report_gaps(self) -> None:
        if self.gaps:
            self.warnings.append(notices.gaps(self.gaps, self.policy.takes_gaps))

    def blank_spikes(self) -> None:
        spikes, shared = find_spikes(self.signals)
        self.has_shared_spikes = shared and not self.policy.wants_modes
        if not len(spikes) or self.has_shared_spikes:
            return
        if self.policy.models_time:
            self.signals[spikes[:, 0], spikes[:, 1]] = torch.nan
        else:
            # A heavy-tailed source has a few such samples. Name only those that distort a fit.
            values = self.signals[spikes[:, 0], spikes[:, 1]].cpu().numpy()
            sizes = values / self.read.deviations[self.used][spikes[:, 0]]
            if np.bincount(spikes[:, 0], sizes**2).max() < TELLING_SHARE * self.record.samples:
                return
        self.warnings.append(notices.spikes(self.names, spikes, self.policy.models_time))

    def remove_drift(self) -> None:
        if cubics := find_drift(self.signals):
            for row, cubic in cubics.items() if self.policy.removes_drift else ():
                remove_drift(self.signals[row], cubic)
            self.warnings.append(notices.drift(self.names, cubics, self.policy.removes_drift))

    def undo_lags(self, tick: Tick) -> None:
        rate = self.record.sample_rate
        if (lags := find_lags(self.signals, rate)).any():
            undo_lags(self.signals, lags, tick)
            self.lags[self.used] = lags / (rate or 1)
            self.warnings.append(notices.lags(self.names, lags, rate))

    def finish(self, tick: Tick) -> Cleaned:
        signals, used = self.signals, self.used
        if not self.policy.takes_gaps:
            signals = bridged(signals, times_with_gaps(signals), tick)
        means, deviations = scaling.standardise(signals)
        gains = np.zeros((len(self.centres), len(used)))
        originals = {index: (index, 0.0, 1.0) for index in used} | self.copies
        for index, (original, offset, gain) in originals.items():
            row = used.index(original)
            self.centres[index] += self.units[index] * (offset + gain * means[row])
            gains[index, row] = self.units[index] * gain * deviations[row]
            self.lags[index] = self.lags[original]
        shares = self.read.missing / self.record.samples
        levels = np.where(gains.any(1), self.units * self.read.deviations, 0)
        health = [
            ChannelHealth.model_validate(
                {"rms": rms, "missing": share, "status": status, "lag": lag}
            )
            for rms, share, status, lag in zip(
                levels, shares, self.statuses, self.lags, strict=True
            )
        ]
        return Cleaned(
            signals,
            used,
            self.centres,
            gains,
            health,
            self.warnings,
            self.has_shared_spikes,
            self.highest_frequency,
        )
