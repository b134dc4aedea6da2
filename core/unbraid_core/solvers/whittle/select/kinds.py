"""Tell a mode from a machine's line and from coloured noise."""

import numpy as np
import torch

from unbraid_core.modal.kinds import broad_kind
from unbraid_core.priors.oscillator import WIDEST_PEAK
from unbraid_core.solvers.whittle.estimate.likelihood import Evaluation
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.solvers.whittle.select.significance import PeakStatistics
from unbraid_core.spectra.periodogram import Periodogram
from unbraid_core.types.result import Kind

# No structure is this lightly damped.
LEAST_DAMPING = 5e-4
# A peak this heavily damped may be a filter's pass band, so it must have a resonance's shape.
HEAVY, MISSHAPEN = 0.06, 8.0
# Prominences that neither interference nor chance reaches.
CLEAR, TOWERING = 6.0, 50.0
# A margin of evidence times a clearance. Interference in simulated structures gets half way.
CERTAIN = 500.0
# An overtone of a mode that is not quite linear is at most this share of it.
OVERTONE, HIGHEST_OVERTONE = 0.01, 6


def kinds_of(
    periodogram: Periodogram,
    evaluation: Evaluation,
    strengths: np.ndarray,
    support: PeakStatistics,
    margins: np.ndarray,
) -> list[Kind]:
    """`margins` is each component's evidence over what chance would give."""
    model = evaluation.model
    centres, rates = model.poles()
    kinds: list[Kind] = []
    for index, kernel in enumerate(model.kernels[0]):
        if not kernel.resonant:
            kinds.append(broad_kind(1 / rates[index]))
        elif rates[index] > 0.9 * WIDEST_PEAK * centres[index]:
            kinds.append("broadband")
        elif _is_line(periodogram, evaluation, index):
            kinds.append("harmonic")
        else:
            kinds.append("mode" if _is_mode(model, index, support, margins) else "broadband")
    overtones = _overtones(periodogram, model, np.array(kinds), strengths)
    return [
        "harmonic" if overtone else kind for kind, overtone in zip(kinds, overtones, strict=True)
    ]


def _overtones(
    periodogram: Periodogram, model: SpectralModel, kinds: np.ndarray, strengths: np.ndarray
) -> np.ndarray:
    """The peaks that their place gives away, whatever their own width and steadiness say."""
    centres, rates = model.poles()
    narrow, lines = np.isin(kinds, ("mode", "harmonic")), kinds == "harmonic"
    low = multiples(periodogram, centres, rates, HIGHEST_OVERTONE)
    # Only a machine, or a structure that is shaken hard, has overtones.
    weak = low & (narrow if periodogram.dispersion > 1 else lines)
    # A weak line's width is poorly known.
    sharp = (rates < 6 * LEAST_DAMPING * centres)[:, None]
    weak |= multiples(periodogram, centres, rates) & lines & sharp & (model.similarity() > 0.8)
    weak &= strengths[:, None] < OVERTONE * strengths
    unresolved = low & lines & (rates * periodogram.samples < 1)[:, None]
    return narrow & (weak | unresolved).any(1)


def multiples(
    periodogram: Periodogram, centres: np.ndarray, rates: np.ndarray, highest: int = 50
) -> np.ndarray:
    """Whether each frequency is a whole multiple of each other."""
    orders = (centres[:, None] / centres.clip(1e-12)).round()
    miss = np.abs(centres[:, None] / orders.clip(1) - centres)
    return (
        (orders >= 2)
        & (orders <= highest)
        & (miss < np.minimum(rates, 0.003 * centres) + periodogram.resolution / 2)
    )


def _is_mode(
    model: SpectralModel, index: int, support: PeakStatistics, margins: np.ndarray
) -> bool:
    centre, rate = (values[index] for values in model.poles())
    margin, prominence = margins[index], support.prominence[index]
    if rate > HEAVY * centre and support.dispersion[index] > MISSHAPEN:
        return False
    if margin * support.clearance[index] > CERTAIN or (prominence > TOWERING and margin > 0.3):
        return True
    # The wider a peak, the more like a bend in the background, and the more it must show.
    if margin < 1 or prominence < 1 + 20 * rate / centre:
        return False
    return prominence > CLEAR or not _is_echo(model, index, support.evidence)


def _is_echo(model: SpectralModel, index: int, evidence: np.ndarray) -> bool:
    """Modes that share a load interfere, which raises bumps between them that are made of their
    own shapes. It takes twice as many channels as shapes to tell."""
    centres, count = model.poles()[0], min(4, model.channels // 2)
    stronger = np.flatnonzero(evidence > 1.5 * evidence[index])
    near = stronger[np.argsort(np.abs(np.log(centres[stronger] / centres[index])))[:count]]
    if count < 3 or not len(near):
        return False
    column, span = model.mixing[0, :, index], torch.linalg.qr(model.mixing[0][:, near]).Q
    return bool((span.mH @ column).norm() > 0.965 * column.norm())


def _is_line(periodogram: Periodogram, evaluation: Evaluation, index: int) -> bool:
    """Whether a peak is a machine's: too sharp for a structure, or steady in amplitude."""
    centre, rate = (float(values[index]) for values in evaluation.model.poles())
    if rate + periodogram.resolution / 3 < LEAST_DAMPING * centre:
        return True
    unsteadiness, noise = _envelope(periodogram, evaluation, index, centre, rate)
    if rate * periodogram.samples < 1:
        return unsteadiness < 0.05 + 2 * noise
    # The more decay times a record spans, the surer a mode is to swell and fade in it.
    return unsteadiness < min(0.05 + 0.01 * rate * periodogram.samples, 0.3) and noise < 0.2


def _envelope(
    periodogram: Periodogram, evaluation: Evaluation, index: int, centre: float, rate: float
) -> tuple[float, float]:
    """How much a peak's power varies over time, and the share of noise in that measurement.

    The first is 0 for a steady line and 1 for a resonance under random load.
    """
    width = max(2 * rate, 3 * periodogram.step)
    low, high = periodogram.position(centre + 5 * width * np.array([-1, 1])).round()
    bins = np.arange(max(low, 0), min(high + 1, periodogram.count)).astype(int)
    frequencies = evaluation.bands.centres.new_tensor(periodogram.frequency(bins))
    bands = torch.searchsorted(
        (evaluation.bands.centres + evaluation.bands.widths / 2)[:-1], frequencies
    )
    column = evaluation.model.mixing[0, :, index].to(torch.complex128)
    seen = evaluation.inverse[0, bands[len(bands) // 2]].to(column) @ column
    weights = (seen / (column.conj() @ seen)).conj()  # pass this shape whole, and least of the rest
    own = evaluation.densities[0, index, 0]
    rest = ((evaluation.spectrum[0].to(column) @ weights.conj() @ weights).real - own).clamp(
        min=1e-30
    )[bands]
    values = periodogram.coefficients[:, bins[0] : bins[-1] + 1]
    values = (weights.to(values) @ values).to(column.device)
    # Wiener's filter for a peak this wide, so that close neighbours are kept out.
    wide = width / ((frequencies - centre).square() + width**2)
    gain = wide / (wide + rest) * (-((frequencies - centre) / (3 * width)).square()).exp()
    power = (
        torch.fft.ifft(values * gain, 2 << len(bins).bit_length(), norm="forward").abs().square()
    )
    power = power[periodogram.untapered(len(power))]
    noise = min(float(gain.square() @ rest / power.mean()), 0.9)
    spread = float(power.var() / power.mean().square())
    return (spread - noise * (2 - noise)) / (1 - noise) ** 2, noise
