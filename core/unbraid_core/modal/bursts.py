"""A short, strong event in a long steady record, such as an earthquake among hours of wind.

It rules the spectrum, which is then worth only the event's few seconds. The rest may show more.
"""

import numpy as np
from scipy import ndimage
from torch import Tensor

STRETCHES, SHORTEST = 128, 32  # that loudness is judged in; samples in each
LOUD = 3.0  # times the usual power
MOST_LOUD = 0.3  # of the time


def without_bursts(signals: Tensor) -> Tensor | None:
    """The record with such events faded out, or None where it has none."""
    length = signals.shape[1] // STRETCHES
    if length < SHORTEST:
        return None
    pieces = signals.unfold(1, length, length)
    variances = pieces.norm(dim=2).square() / length - pieces.mean(2).square()
    powers = ndimage.uniform_filter1d(variances.clamp(min=0).mean(0).numpy(force=True), 3)
    faint, usual = np.quantile(powers, [0.1, 0.5])
    loud = ndimage.maximum_filter1d(powers > LOUD * usual, 3)
    # A record that only swells and fades has no steady part.
    if powers.mean() < LOUD * usual or loud.mean() > MOST_LOUD or usual >= LOUD * faint:
        return None
    gains = np.interp(np.arange(signals.shape[1]) / length - 0.5, np.arange(len(loud)), ~loud)
    return signals * signals.new_tensor(gains / usual**0.5)
