"""The sources' means and variances at every sample, given a fitted model.

Away from edges and gaps the posterior is one short filter, applied once. A frame that holds an
edge or a gap has its missing values solved for first, which makes the same filter exact there.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from unbraid_core.progress import Tick
from unbraid_core.solvers.whittle.estimate.likelihood import evaluate
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.spectra import missing as gaps
from unbraid_core.spectra.framing import Frames, filtered
from unbraid_core.spectra.leakage import Leakage, half_width
from unbraid_core.spectra.linalg import invert
from unbraid_core.spectra.periodogram import Bands
from unbraid_core.spectra.welch import Welch

LONGEST_RINGING = 4096  # samples; a sharper line is followed as if it wandered this fast
LARGEST_FRAME = 1 << 23  # a frame's length times the square of its channels
PROBE_WORK = 1 << 24  # values to filter for the variances near edges and gaps
FEWEST_PROBES = 12
# Of a channel's variance. Without any noise, solving for edges and gaps would take minutes.
LEAST_NOISE = 1e-6
SOFT_EDGE = 0.03  # of a band's width


@dataclass(frozen=True)
class Smoother:
    """A fitted model, the `weights` (sources, components) of its sources, and where it holds.

    `sharpness` is how many times wider each component's filter is than its own peak.
    """

    model: SpectralModel
    weights: Tensor
    sharpness: np.ndarray
    leakage: Leakage
    band: tuple[float, float] | None = None

    def frames(self, samples: int, longest_gap: int = 0) -> Frames:
        centres, rates = self.model.poles()
        rings = self.model.resonant[0]
        times = np.where(rings, 1 / half_width(rates, self._widening()), 1 / rates)
        memory = self.model.by_kernel("memory")[0] * times
        reach = self.model.by_kernel("filter_length")[0] * times
        reach = np.where(rings, reach / self.sharpness + 12 / centres.clip(1e-9), reach)
        reach = np.append(reach, [64, min(memory.max(initial=0), longest_gap)])
        if self.band is not None:
            reach = np.append(reach, 6 / (SOFT_EDGE * (self.band[1] - self.band[0])))
        most = min(LARGEST_FRAME // self.model.channels**2, 8 * samples)
        return Frames.cut(
            samples, int(min(memory.max(initial=0) + 8, most / 2)), int(min(reach.max(), most / 8))
        )

    def on_frame(self, signals: Tensor, size: int) -> tuple[gaps.Circulant, Tensor, Tensor]:
        """The prior of a frame, the filter from channels to sources, and what it leaves unknown."""
        model = self.model.to(signals.device)
        nodes = math.tau * torch.fft.rfftfreq(size, dtype=torch.float64, device=signals.device)
        leakage = replace(self.leakage, width=nodes.new_tensor(self._widening())[:, None, None])
        power = model.densities(nodes[None], leakage)[:, :, 0]
        outside: Tensor | float = 0.0
        if self.band is not None:
            low, high = self.band
            beyond = torch.maximum(low - nodes, nodes - high).clamp(min=0)
            inside = (-(beyond / (SOFT_EDGE * (high - low))).square()).exp()
            power = power * inside
            measured = Welch(signals.nan_to_num()).spectrum(size).diagonal(dim1=1, dim2=2).real
            outside = (1 - inside[:, None]) * measured
        spectrum = model.spectrum(power, nodes, outside)[0]
        diagonal = spectrum.diagonal(dim1=1, dim2=2)
        diagonal += 1e-10 * diagonal.real.amax(0) + LEAST_NOISE
        precision = invert(spectrum)[0]
        weights = self.weights.to(signals.device)
        cross = model.cross_spectra(weights, power, nodes)[0]
        response = cross @ precision
        unknown = (weights.abs().square() @ power[0]).T - (response * cross.conj()).sum(2).real
        shares = torch.where((nodes == 0) | (nodes == math.pi), 1.0, 2.0).double() / size
        return (
            gaps.Circulant(spectrum, precision, size),
            response,
            (shares @ unknown).clamp(min=1e-12),
        )

    def _widening(self) -> np.ndarray:
        longest = min(LONGEST_RINGING, LARGEST_FRAME / 8 / self.model.channels**2)
        return np.maximum(1 / longest - self.model.poles()[1], float(self.leakage.width))


def smoother_of(
    model: SpectralModel, weights: Tensor, bands: Bands, band: tuple[float, float] | None
) -> Smoother:
    evaluation = evaluate(model, bands)
    known = (evaluation.densities[0, :, 0] * evaluation.along(model.mixing)[0][0]).amax(1)
    sharpness = (1 - known).clamp(1e-4, 1).rsqrt().cpu().numpy()
    return Smoother(model, weights, sharpness, bands.leakage, band)


def posterior(
    signals: Tensor, prior: Smoother, missing: Tensor | None, tick: Tick
) -> tuple[Tensor, Tensor, bool]:
    """Means, variances, and whether every solve converged. `missing` flags times with a NaN."""
    frames = prior.frames(signals.shape[1], longest_run(missing))
    circulant, response, interior = prior.on_frame(signals, frames.size)
    means = frames.convolve(response, signals if missing is None else signals.nan_to_num())
    variances = interior.float()[:, None].expand_as(means).clone()
    holed = list(frames.with_gaps(missing, signals.device))
    probes = max(FEWEST_PROBES, PROBE_WORK // (len(holed) * frames.size * sum(response.shape[1:])))
    converged, rough = True, response.to(torch.complex64)
    for times in holed:
        tick()
        frame = frames.read(signals, times)
        wanted = (
            probes
            if int(frame.isnan().sum()) <= gaps.MOST_DENSE
            else max(FEWEST_PROBES, min(probes // 16, 48))
        )
        filled = gaps.fill(frame, circulant, wanted, tick)
        frames.write(means, times, filtered(response, filled.frame[None])[0])
        excess = filtered(rough, filled.probes).square_().sum(0)
        frames.write(variances, times, (interior[:, None] + excess).clamp(max=1))
        converged &= filled.converged
    return means, variances, converged


def longest_run(missing: Tensor | None) -> int:
    if missing is None:
        return 0
    changes = torch.nn.functional.pad(missing, (1, 1)).diff().nonzero()[:, 0]
    return int((changes[1::2] - changes[::2]).max())
