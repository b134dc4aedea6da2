"""Find the sensors whose clocks are offset, and bring them into step.

Mode shapes are nearly real, so two channels in step move together, in opposition or, if one
measures velocity, a quarter turn apart. The square of their coherency is then real at every
frequency, and a lag makes its phase grow in proportion to frequency.
"""

import math

import numpy as np
import torch
from scipy.fft import irfft
from torch import Tensor

from unbraid_core.cleaning.gaps import bridged, times_with_gaps
from unbraid_core.progress import Tick
from unbraid_core.spectra.interpolation import interpolated
from unbraid_core.spectra.short_time import cross_spectra, short_time_spectra

LONGEST_SECONDS = 1.5
LONGEST_SAMPLES = 128  # without a sample rate
FEWEST_FRAMES, MOST_FRAMES, LONGEST_FRAME = 12, 48, 16_384
USUAL_WORK = 1 << 16  # samples in all frames of a channel
MOST_ENTRIES = 1 << 22  # a frame's length times the square of the channels
CHANCE = 4.0  # unrelated channels seldom have a coherence above this, over the number of frames
FEWEST_BINS = 12  # coherent ones, for a pair of channels to say anything
STEPS = 16  # of the search, for each sample of lag
# At the usual frequency of what is coherent. Less is also what a mixture of a pulse with its own
# slope gives, as in two leads of a heartbeat, and a complex shape absorbs it.
FEWEST_CYCLES = 1 / 3
# A lag is accepted if it leaves this share of the phase's misfit at most, both of what is
# possible and of what there is without it, and if so large a share of the local slopes agree.
MOST_MISFIT, MOST_LEFT, LEAST_AGREEMENT = 0.4, 1 / 3, 0.7


def find_lags(signals: Tensor, sample_rate: float | None) -> np.ndarray:
    """By how many samples each channel shows things later than most others. Mostly all zero."""
    channels, samples = signals.shape
    reach = LONGEST_SECONDS * sample_rate if sample_rate else LONGEST_SAMPLES
    size = min(max(8 * reach, 256), 2 * samples / (FEWEST_FRAMES + 1))
    size = 2 ** int(math.log2(min(size, LONGEST_FRAME, MOST_ENTRIES / channels**2)))
    lags = np.zeros(channels)
    if channels < 2 or size < 4 * FEWEST_BINS:
        return lags
    squares = _squared_coherency(signals, size)
    groups = np.arange(channels)
    for known, new in _strongest_links(np.abs(squares).sum(0)):
        if not _is_telling(own := squares[:, new, known]):
            continue
        lag = 0.0
        if whole := round(_likely_lag(own, min(reach, size / 4))):
            # Frames that are far out of step blur the phase, so look again with them nearly in it.
            pair = torch.stack([signals[known], signals[new].roll(-whole)])
            lag = _confirmed(_squared_coherency(pair, size)[:, 1, 0], whole)
        groups[new], lags[new] = groups[known], lags[known] + lag
    for group in set(groups[lags != 0]):
        own = lags[groups == group]
        lags[groups == group] -= np.quantile(own, 0.5, method="lower")
    return np.where(np.abs(lags) < 0.5, 0, lags)


def undo_lags(signals: Tensor, lags: np.ndarray, tick: Tick) -> None:
    """Move each row earlier by its lag, in place. The samples that this uncovers are NaN."""
    times = np.arange(signals.shape[1])
    for row in np.flatnonzero(lags).tolist():
        channel = signals[row : row + 1]
        missing = times_with_gaps(channel)
        values = interpolated(bridged(channel, missing, tick)[0].cpu().numpy(), times + lags[row])
        lost = np.pad(channel[0].isnan().cpu().numpy(), 1, constant_values=True)
        values[lost[(times + round(lags[row]) + 1).clip(0, len(lost) - 1)]] = np.nan
        signals[row] = torch.as_tensor(values).to(signals)


def _squared_coherency(signals: Tensor, size: int) -> np.ndarray:
    """(frequencies, channels, channels). Its size is the coherence, less what chance gives."""
    spectra = short_time_spectra(
        signals, size, min(max(USUAL_WORK // size, FEWEST_FRAMES), MOST_FRAMES)
    )
    spectra /= torch.view_as_real(spectra).square().mean(1).sum(2).sqrt()[:, None] + 1e-30
    squares = cross_spectra(spectra).square_()
    squares[:2] = 0  # what a frame's mean leaks into
    excess = 1 - CHANCE / spectra.shape[1] / squares.abs()
    return squares.mul_(excess.clamp_(min=0)).cpu().numpy()


def _strongest_links(strengths: np.ndarray) -> list[tuple[int, int]]:
    """A maximum spanning tree by Prim's method: (a channel in the tree, the one that joins it)."""
    inside, links = np.arange(len(strengths)) == 0, []
    while not inside.all():
        offers = np.where(np.outer(inside, ~inside), strengths, -1)
        known, new = np.unravel_index(offers.argmax(), offers.shape)
        links.append((int(known), int(new)))
        inside[new] = True
    return links


def _is_telling(squares: np.ndarray) -> bool:
    weights = np.abs(squares)
    return bool(
        weights.sum() > FEWEST_BINS * max(0.25, weights @ weights / (weights.sum() + 1e-30))
    )


def _likely_lag(squares: np.ndarray, reach: float) -> float:
    """The best lag if it has any prospect of being confirmed, and else 0."""
    in_step = _in_step(squares)
    if in_step > 1 - MOST_LEFT * MOST_MISFIT:
        return 0.0
    lag, fit = _best_lag(squares, reach)
    return lag if fit > max(in_step, MOST_MISFIT) else 0.0


def _best_lag(squares: np.ndarray, reach: float) -> tuple[float, float]:
    """The lag that makes the squares most nearly real, and how nearly, from 0 to 1."""
    # Squaring doubles the phase, so a place in this transform is one step of lag.
    size = STEPS * (len(squares) - 1)
    steps = np.arange(-int(reach * STEPS), int(reach * STEPS) + 1)
    fits = np.abs(irfft(squares, size)[steps]) * size / 2 / (np.abs(squares).sum() + 1e-30)
    return float(steps[fits.argmax()]) / STEPS, float(fits.max())


def _confirmed(squares: np.ndarray, whole: int) -> float:
    """The exact lag of a pair that was shifted by `whole` samples, or 0 if it is in doubt."""
    rest, fit = _best_lag(squares, 2)
    lag, misfit = whole + rest, 1 - fit
    unshifted = squares * _ramps(np.array(-whole), len(squares))
    usual = np.average(np.linspace(0, 0.5, len(squares)), weights=np.abs(squares) + 1e-30)
    if abs(lag) < max(1, FEWEST_CYCLES / usual):
        return 0.0
    if misfit > min(MOST_MISFIT, MOST_LEFT * (1 - _in_step(unshifted))):
        return 0.0
    # Complex shapes turn the phase in steps, from one mode to the next. A lag turns it everywhere.
    slope = -math.tau * lag / (len(squares) - 1)
    apart = int(np.clip(0.5 / abs(slope), 2, len(squares) / 16))
    turns = unshifted[apart:] * unshifted[:-apart].conj()
    agree = (turns * np.exp(-1j * slope * apart)).real > turns.real
    return float(lag) if np.abs(turns) @ agree > LEAST_AGREEMENT * np.abs(turns).sum() else 0.0


def _in_step(squares: np.ndarray) -> float:
    """From 0 to 1: how well one phase fits all frequencies, within half a sample of no lag."""
    fits = np.abs(_ramps(np.linspace(-0.5, 0.5, 5), len(squares)) @ squares)
    return float(fits.max() / (np.abs(squares).sum() + 1e-30))


def _ramps(lags: np.ndarray, bins: int) -> np.ndarray:
    """What undoes each lag in a squared coherency."""
    angles = np.multiply.outer(lags, np.linspace(0, math.tau, bins)).astype(np.float32)
    return np.cos(angles) + 1j * np.sin(angles)
