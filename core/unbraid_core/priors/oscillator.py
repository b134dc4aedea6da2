"""A resonance under broadband load. Its length scale is its decay time."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unbraid_core.priors.kernel import FREQUENCY, LOG_LENGTH, Grid, Kernel, decay
from unbraid_core.spectra.leakage import half_width

# The tilt is 0 for a displacement, 1 for a velocity and 2 for an acceleration. The reach is how
# far, in log frequency, the tails of a local peak go before they fade.
TILT, LOG_REACH = 2, 3
WIDEST_PEAK = 0.15  # the damping ratio beyond which a peak is left to smooth noise


@dataclass(frozen=True)
class Oscillator(Kernel):
    name = "oscillator"
    resonant = True
    memory = 3.0
    filter_length = 8.0
    shape_priors = ((1.0, 1.0), (math.log(0.5), 0.7))

    complex_shape: bool = False

    @property
    def phased(self) -> bool:
        return self.complex_shape

    def autocovariance(
        self, lags: Tensor, length_scale: Tensor, frequency: Tensor | float = 0.0
    ) -> Tensor:
        """A damped cosine, which is the case of a tilt of 1."""
        return decay(lags.abs() / length_scale) * torch.cos(frequency * lags)

    def size(self, local: bool) -> int:
        return 4 if local else 3

    def spectrum(self, grid: Grid, parameters: Tensor, with_gradient: bool) -> list[Tensor]:
        """A pair of poles whose resonance has unit variance.

        A local peak's tails fade out, since real ones are bent by other modes and by filters. What
        fades is a smooth bump, which the noise can take, so the damping stays unbiased.
        """
        log_decay, centre, tilt, log_reach = parameters
        nodes, leakage, damping = grid.nodes, grid.leakage, (-log_decay).exp()
        width = half_width(damping, leakage.width)
        near, far = nodes - centre, nodes + centre
        distance = 4 * (near / 2).sin().square()
        near_pole = 1 / (distance + width.square())
        far_pole = 1 / (4 * (far / 2).sin().square() + width.square())
        at_peak = 4 * centre.sin().square() + width.square()
        skirts = 1 / (1 + (distance / leakage.skirt**2).square())
        height = damping + (width - damping) * skirts
        nodes = nodes.clamp(min=1e-12)
        slant = 2 * ((nodes / 2).sin().log() - (centre / 2).sin().log())
        reach = log_reach.exp()
        away = (nodes.log() - centre.log()) / reach if grid.local else torch.zeros_like(reach)
        fade = away.square()
        tails = (tilt * slant - fade).clamp(min=-25).exp()
        density = tails * height * near_pole * far_pole * at_peak
        if not with_gradient:
            return [density]
        widening = (damping + leakage.width) / width
        by_width = 2 * width * (near_pole + far_pole - 1 / at_peak)
        by_decay = damping * (widening * by_width - (1 + (widening - 1) * skirts) / height)
        by_skirts = (2 * (width - damping) / leakage.skirt**4) * skirts.square() * distance / height
        by_centre = 2 * (near.sin() * (near_pole + by_skirts) - far.sin() * far_pole) + (
            4 * (2 * centre).sin() / at_peak - tilt / (centre / 2).tan()
        )
        by_centre = by_centre + away * (2 / (reach * centre))
        return [density, *(density * each for each in (by_decay, by_centre, slant, 2 * fade))]

    def at(self, frequencies: Tensor, decay_rates: Tensor) -> Tensor:
        """The parameters of peaks with these poles, and the usual tilt and reach."""
        usual = (torch.full_like(frequencies, mean) for mean, _ in self.shape_priors)
        return torch.stack([-decay_rates.log(), frequencies, *usual], -1)

    def start(self, lengths: Tensor, lowest: float, highest: float) -> Tensor:
        return self.at((1 / lengths).clamp(lowest, highest), 1 / (math.e * lengths))

    def matching(
        self, frequencies: Tensor, density: Tensor, widths: Tensor, samples: int
    ) -> Tensor:
        weights = density.square() * widths + 1e-100
        weights = weights / weights.sum(1, keepdim=True)
        centres = weights @ frequencies
        spreads = (weights * (frequencies - centres[:, None]).abs()).sum(1)
        return self.at(centres, spreads + 2 / samples)

    def bounds(
        self, parameters: np.ndarray, samples: int, lowest: float, highest: float, local: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        low, high = super().bounds(parameters, samples, lowest, highest, local)
        centres = parameters[:, FREQUENCY]
        high[:, LOG_LENGTH] = math.log(50 * samples)
        low[:, FREQUENCY], high[:, FREQUENCY] = lowest, highest
        low[:, TILT], high[:, TILT] = 0, 2.5
        if self.phased:
            low[:, LOG_LENGTH] = -np.log(WIDEST_PEAK * centres)
        if local:
            damping_ratios = np.exp(-parameters[:, LOG_LENGTH]) / centres
            low[:, LOG_REACH] = np.log(np.clip(4 * damping_ratios, 0.04, 0.4))
            high[:, LOG_REACH] = math.log(3)
        return low, high
