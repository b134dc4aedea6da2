"""Find the channels that were sampled more slowly than the record, and resample them.

Between its readings such a channel is blank, or repeats the last one. Either pattern mirrors each
peak about the channel's own Nyquist frequency, and the images would be taken for modes.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import fft, ndimage
from torch import Tensor

from unbraid_core.cleaning.scaling import subsample
from unbraid_core.cleaning.whitening import whitening_of
from unbraid_core.spectra.interpolation import interpolated
from unbraid_core.spectra.short_time import cross_spectra, short_time_spectra

LEAST_STALE = 0.09  # the share of blank or repeated samples at which a channel is looked at
# A signal with longer holds or fewer levels is made of steps, as a square wave is.
LONGEST_HOLD, FEWEST_LEVELS = 16, 16
# A clock is regular if, over this share of all spans of so many readings, it is within a sample.
SPAN, REGULAR = 64, 0.8
# Bins that share a gain, in each round of prediction. Wide rounds carry it across the images.
POOLED_BINS = (25, 1, 25, 1, 1)
UNJITTER_ROUNDS = 12
EDGE = 0.04  # the share of a band, at its top, whose level is continued
FRAME, MOST_FRAMES, MOST_PREDICTORS = 512, 512, 8


@dataclass(frozen=True)
class Clock:
    """A slow channel's readings: the row that holds each, and its time on a regular clock."""

    period: float
    held: bool
    rows: np.ndarray
    times: np.ndarray

    def positions(self, times: np.ndarray) -> np.ndarray:
        """Times of the record, counted in readings."""
        return np.interp(times, self.times, np.arange(len(self.times)))


def find_clocks(signals: Tensor, missing: np.ndarray) -> dict[int, Clock]:
    """The clock of each slow row. `missing` is each row's share of NaNs."""
    before, after = subsample(signals.unfold(1, 2, 1).mT, 1024).unbind(1)
    repeats = (before == after).float().mean(1).cpu().numpy()
    clocks = {
        row: _clock_of(signals[row].cpu().numpy(), bool(repeats[row] > LEAST_STALE))
        for row in np.flatnonzero(np.maximum(repeats, missing) > LEAST_STALE).tolist()
    }
    return {row: clock for row, clock in clocks.items() if clock is not None}


def resample(signals: Tensor, clocks: dict[int, Clock]) -> None:
    """Give each slow row a value at every time, in place. Its true gaps stay NaN."""
    others = signals[[row for row in range(len(signals)) if row not in clocks]].cpu()
    predictors = (others - others.nanmean(1, keepdim=True)).nan_to_num()
    if len(predictors):
        predictors = whitening_of(predictors)[:MOST_PREDICTORS].float() @ predictors
    everywhere = np.arange(signals.shape[1])
    for period in {round(clock.period, 2) for clock in clocks.values()}:
        rows = [row for row, clock in clocks.items() if round(clock.period, 2) == period]
        known, own = np.zeros((2, len(rows), len(everywhere)))
        for place, row in enumerate(rows):
            clock = clocks[row]
            readings = signals[row].cpu().double().numpy()[clock.rows]
            lost = np.isnan(readings)
            readings[lost] = np.interp(clock.rows[lost], clock.rows[~lost], readings[~lost])
            for width in POOLED_BINS if len(predictors) else ():
                rest = readings - known[place, clock.rows]
                known[place] += _predicted(rest, clock, predictors, width)
            readings = _without_jitter(readings - known[place, clock.rows], clock)
            positions = clock.positions(everywhere)
            own[place] = interpolated(readings, positions)
            known[place, np.interp(positions, np.arange(len(lost)), lost) > 0] = np.nan
        signals[rows] = torch.as_tensor(known + own + _continuation(own, period)).to(signals)


def _clock_of(channel: np.ndarray, held: bool) -> Clock | None:
    fresh = ~np.isnan(channel)
    if held:
        fresh[1:] &= channel[1:] != channel[:-1]
    rows = np.flatnonzero(fresh)
    if len(rows) < 2 * SPAN or len(np.unique(channel[rows])) < FEWEST_LEVELS:
        return None
    steps = np.diff(rows)
    shortest = np.quantile(steps, 0.05, method="lower")
    single = (steps == shortest) | (steps == shortest + 1)
    period = float(steps[single].mean())
    if single.mean() < 0.5 or 1 - 1 / period < LEAST_STALE or (held and period > LONGEST_HOLD):
        return None
    # A longer step skips readings that were lost, or that equal the last by chance.
    ticks = np.r_[0, np.where(single, 1, np.round(steps / period).clip(1)).cumsum()].astype(int)
    offsets = rows - period * ticks
    if np.mean(np.abs(offsets[SPAN:] - offsets[:-SPAN]) < 1.1) < REGULAR:
        return None
    every_tick = np.arange(ticks[-1] + 1)
    offsets = np.interp(every_tick, ticks, offsets)
    rows = np.round(period * every_tick + offsets).astype(int)
    return Clock(period, held, rows, period * every_tick + ndimage.gaussian_filter1d(offsets, SPAN))


def _predicted(readings: np.ndarray, clock: Clock, predictors: Tensor, width: int) -> np.ndarray:
    """What the other channels tell of this one, also above its own Nyquist frequency.

    A sensor without an anti-alias filter folds that part down, where it would be a false peak.
    With zeros between the readings each peak shows at its true frequency and at its images, but
    only at the true one is it coherent with the other channels.
    """
    count, samples = predictors.shape
    pulses = np.zeros(samples, np.float32)
    pulses[clock.rows] = clock.period * (readings - readings.mean())
    size = min(FRAME, samples // 32 * 2)
    both = torch.cat([torch.from_numpy(pulses)[None], predictors])
    spectra = short_time_spectra(both, size, MOST_FRAMES).to(torch.complex128)
    cross = cross_spectra(spectra).numpy()
    weighted = cross / (cross[:, :1, :1].real + 1e-300)
    cross = ndimage.uniform_filter1d(weighted, width, axis=0, mode="mirror")
    gains = (cross[:, :1, 1:] @ np.linalg.pinv(cross[:, 1:, 1:], hermitian=True))[:, 0]
    explained = (gains * cross[:, 1:, 0]).sum(1).real
    chance = (count + 4 * count**0.5 + 8) / (spectra.shape[1] * max(1, width / 2))
    coarse, fine = fft.rfftfreq(size), fft.rfftfreq(samples)
    # Shrunk and not cut off, since a step in the gain would look like a peak.
    gains *= (1 - chance * cross[:, 0, 0].real / (explained + 1e-300)).clip(0, 1)[:, None]
    waves = fft.rfft(predictors.numpy())
    return fft.irfft(
        sum(
            np.interp(fine, coarse, gain) * wave for gain, wave in zip(gains.T, waves, strict=True)
        ),
        samples,
    )


def _without_jitter(readings: np.ndarray, clock: Clock) -> np.ndarray:
    """The values on the regular clock.

    At a rate such as two thirds, readings were taken either on that clock or at the uneven times
    of their rows. The wrong view leaves images, which fill the spectrum's valleys.
    """
    positions = clock.positions(clock.rows)
    if np.abs(clock.rows - clock.times).mean() < 0.01:
        return readings
    # The correction changes the level of any signal, as white noise shows. That is no evidence.
    given = np.array([readings, torch.randn(len(readings)).numpy()])
    regular = given.copy()
    for _ in range(UNJITTER_ROUNDS):
        regular += 0.7 * (given - [interpolated(row, positions) for row in regular])
    change, of_noise = _mean_log_spectrum(regular) - _mean_log_spectrum(given)
    return regular[0] if change < of_noise else readings


def _continuation(rows: np.ndarray, period: float) -> np.ndarray:
    """Noise that carries the rows' cross-spectrum on past their Nyquist frequency, and fades.

    Without it the spectrum would end in a cliff, whose edge looks like a peak.
    """
    samples, nyquist = rows.shape[1], 0.5 / period
    frequencies = fft.rfftfreq(samples)
    top = np.searchsorted(frequencies, nyquist)
    edge = fft.rfft(np.diff(rows, prepend=rows[:, :1]))[:, int((1 - EDGE) * top) : top]
    edge /= 2 * np.sin(np.pi * nyquist)  # differenced, so that a drift does not leak into it
    variances, axes = np.linalg.eigh((edge @ edge.conj().T).real / (edge.shape[1] * samples))
    waves = axes * variances.clip(0) ** 0.5 @ fft.rfft(torch.randn(rows.shape).numpy())
    waves[:, :top] = 0
    waves[:, top:] *= nyquist / frequencies[top:]
    return fft.irfft(waves, samples)


def _mean_log_spectrum(rows: np.ndarray) -> np.ndarray:
    centred = torch.from_numpy(rows - rows.mean(1, keepdims=True))
    spectra = short_time_spectra(centred, min(FRAME, rows.shape[1] // 8), MOST_FRAMES)
    return (spectra.abs().square().mean(1) + 1e-300).log().mean(1).numpy()
