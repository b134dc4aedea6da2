"""Fill gaps before there is a model, from an autoregression that is fitted along the way.

This is stochastic EM: draw the missing values, fit again, and repeat. Means in place of draws
would sharpen every chance bump of the spectrum into a peak.
"""

import math

import numpy as np
import torch
from torch import Tensor

from unbraid_core.progress import Tick
from unbraid_core.spectra.autoregression import Autoregression

MOST_ORDER, MOST_REGRESSORS = 48, 96
FITTED_SAMPLES = 16_384
# Each round leaves about the missing share of the last one's error. This much may be left.
ERROR_LEFT, MOST_ROUNDS = 0.02, 24
STILL_FALLING = 0.03  # by this share in a round: the variance of the prediction errors
# The noise has this variance, times the squared odds that a pair is broken, over √samples.
MASKING, PAIR_LAG = 2.0, 4
NEGLIGIBLE = 0.03  # a standard deviation of that noise
AT_ONCE = 1 << 16  # missing values; the last sixteenth is solved for again with the next


def times_with_gaps(signals: Tensor) -> Tensor | None:
    """Whether any channel is missing at each time, or None for a complete record."""
    return signals.isnan().any(0) if signals.sum().isnan() else None


def bridged(signals: Tensor, missing: Tensor | None, tick: Tick, draw: bool = False) -> Tensor:
    """The signals with their gaps filled: by the conditional means, or by one draw.

    `missing` is `times_with_gaps(signals)`.
    """
    if missing is None:
        return signals
    channels, length = signals.shape
    order = max(1, min(MOST_ORDER, MOST_REGRESSORS // channels, length // (8 * channels)))
    # Beyond each end lies one more gap, so that the ends are not pulled to zero.
    pad = 4 * order
    samples = np.pad(signals.cpu().numpy().T, ((pad, pad), (0, 0)), constant_values=np.nan)
    samples[:order] = samples[-order:] = 0
    times, rows = np.nonzero(np.isnan(samples))
    samples[times, rows] = 0
    share = float(signals.isnan().float().mean().clamp(max=0.99))
    rounds = min(1 + math.ceil(math.log(ERROR_LEFT) / math.log(share)), MOST_ROUNDS)
    left, before = rounds, math.inf
    for spare in reversed(range(MOST_ROUNDS)):
        # The order is pruned late, since weak peaks show only once the first noise is gone.
        model, error = _fitted(samples[pad:-pad], order, 1 - share, 2 * left <= rounds)
        # The zeros of the start are noise, which takes longer to leave a spectrum's deep valleys.
        settling = math.isfinite(before) and error < before - STILL_FALLING
        left, before = min(max(left - 1, int(settling)), spare), error
        for first in range(0, len(times), AT_ONCE * 15 // 16):
            tick()
            part = slice(first, first + AT_ONCE)
            _fill(samples, times[part], rows[part], model, draw or left > 0)
        if not left:
            break
    return torch.from_numpy(samples[pad:-pad].T).to(signals).contiguous()


def masked(whole: Tensor, signals: Tensor) -> Tensor:
    """The filled signals, with white noise that hides what the measured samples do not settle.

    A spectrum rests on pairs of samples. Where scattered gaps leave few pairs, chance raises bumps
    in its valleys, which a search for peaks would take as measured. Long gaps cost few pairs.
    """
    if whole is signals:
        return whole
    present = ~signals.isnan()
    pairs = (present[:, PAIR_LAG:] & present[:, :-PAIR_LAG]).sum(1)
    odds = present[:, PAIR_LAG:].sum(1) / pairs.clamp(min=1) - 1
    deviations = (odds * math.sqrt(MASKING / math.sqrt(signals.shape[1]))).clamp(max=2)
    if deviations.max() < NEGLIGIBLE:
        return whole
    return whole + deviations[:, None] * torch.randn_like(whole)


def _fitted(
    samples: np.ndarray, order: int, present: float, prune: bool
) -> tuple[Autoregression, float]:
    """By least squares, on at most FITTED_SAMPLES times. `present` is the measured share.

    Also gives the mean log variance of the prediction errors.
    """
    times = np.arange(order, len(samples), math.ceil(len(samples) / FITTED_SAMPLES) | 1)
    stacked = samples[times[:, None] - np.arange(order + 1)].reshape(len(times), -1).astype(float)
    moments = stacked.T @ stacked / len(times)
    # A ridge, since few samples make a signal look more predictable than it is.
    ridge = (len(moments) / len(times)) ** 3 + 1e-9
    moments += np.diag(ridge * moments.diagonal() + 1e-12 * moments.max() + 1e-30)
    channels = samples.shape[1]
    errors = 2 * np.log(np.linalg.cholesky(moments).diagonal()).reshape(-1, channels).sum(1)
    if prune:
        # By BIC, on what was measured. Spare poles would follow the draws and become peaks.
        prices = math.log(len(times)) * channels**2 * np.arange(order + 1)
        size = (max(1, (present * len(times) * errors + prices).argmin()) + 1) * channels
        moments = moments[:size, :size]
    return Autoregression.of(moments, channels), errors[-1] / channels


def _fill(
    samples: np.ndarray, times: np.ndarray, rows: np.ndarray, model: Autoregression, draw: bool
) -> None:
    """Replace these values, given all others."""
    samples[times, rows] = 0
    distinct, places = np.unique(times, return_inverse=True)
    given = -model.times(samples, distinct)[places, rows, None]
    noise = torch.randn(given.shape).numpy() if draw else 0.0
    samples[times, rows] = model.factor(times, rows).solve(given, noise)[:, 0]
