"""Fill gaps before there is a model, from the record's own coarse spectrum."""

from torch import Tensor

from unbraid_core.progress import Tick
from unbraid_core.spectra.framing import Frames
from unbraid_core.spectra.linalg import invert
from unbraid_core.spectra.missing import Circulant, completed
from unbraid_core.spectra.welch import Welch

ROUNDS = 3


def times_with_gaps(signals: Tensor) -> Tensor | None:
    """Whether any channel is missing at each time, or None for a complete record."""
    return signals.isnan().any(0) if signals.sum().isnan() else None


def bridged(signals: Tensor, missing: Tensor | None, tick: Tick) -> Tensor:
    """The record with its gaps bridged from a coarse spectrum, itself made better each round."""
    if missing is None:
        return signals
    whole = signals.nan_to_num()
    for _ in range(ROUNDS):
        welch = Welch(whole)
        frames = Frames.cut(signals.shape[1], welch.length // 2, welch.length)
        spectrum = welch.spectrum(frames.size)
        prior = Circulant(spectrum, invert(spectrum)[0], frames.size)
        whole = completed(signals, missing, frames, prior, False, tick)
    return whole
