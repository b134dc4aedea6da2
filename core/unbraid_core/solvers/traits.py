"""What a quick look at a record shows, before any fit. Each trait is found on demand."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # loads its parts when they are first used, so other jobs start sooner
import torch
from torch import Tensor

from unbraid_core.cleaning.whitening import moment, principal_axes, whitening_of
from unbraid_core.solvers.time_frequency.excerpt import Excerpt
from unbraid_core.solvers.time_frequency.tiles import smoothed
from unbraid_core.spectra.short_time import power_of, short_time_spectra

FEW_SAMPLES = 1 << 15
FAINTEST = 1e-8  # of the strongest direction's variance
SIGNIFICANT = 6.0  # standard deviations
HEAVY = 1.0  # excess kurtosis
SEGMENTS, ONE_EVENT = 12, 0.7  # the share of the power in a record's loudest third
# Peaks are sought on bands of this relative width, against so many bands on each side.
BAND, SIDE, PROMINENT = 0.015, 24, 4.0
DOMINANT = 0.25  # of the variance
FRAMES, LONGEST_FRAME, LOWEST_BIN, MOST_CHANNELS = 24, 1 << 16, 5, 8
MAINS_HZ = (50, 60)
# Sources overlap if this share of a frequency's power lies off its main direction. They take
# turns if single tiles keep less than this much of that share. Gaussian sources keep 0.5 to 0.9.
OVERLAP, TURNS = 0.04, 0.38
# The Bhattacharyya affinity of a structure's spectrogram with one spectrum times one envelope
# is above these. After a blow its modes fade at different rates.
STEADY, DECAYING = 0.93, 0.85
LEADING, SHORTEST_HOP = 4, 16


@dataclass(frozen=True)
class Traits:
    """`signals` may have NaN. `sample_rate` is 1 where time is in samples."""

    signals: Tensor
    sample_rate: float

    @cached_property
    def gaussian(self) -> bool:
        """Whether the values and their steps could both be those of a Gaussian process."""
        samples = self._excerpt.samples
        return self._cumulants[0] < SIGNIFICANT and _cumulants(samples.diff())[0] < SIGNIFICANT

    @property
    def heavy_tailed(self) -> bool:
        """Whether some direction has rare large values, as blinks, beats and syllables give."""
        return self._cumulants[0] > SIGNIFICANT and self._cumulants[1] > HEAVY

    @cached_property
    def transient(self) -> bool:
        """Whether one event holds most of the record, as a blow or an earthquake does."""
        samples = self._excerpt.samples.nan_to_num()
        powers = samples.square().unfold(1, *2 * [samples.shape[1] // SEGMENTS]).mean(2)
        loudest = powers.unfold(1, SEGMENTS // 3, 1).sum(2).amax(1)
        return bool((loudest / powers.sum(1)).nanmedian() > ONE_EVENT)

    @cached_property
    def peaked(self) -> bool:
        """Whether the spectrum has several narrow peaks, or one that holds much of it."""
        rows = self.signals[:: math.ceil(len(self.signals) / MOST_CHANNELS)]
        size = 1 << (min(2 * rows.shape[1] // FRAMES, LONGEST_FRAME).bit_length() - 1)
        if size < 8 * LOWEST_BIN:
            return False
        spectra = short_time_spectra(rows, size, 2 * FRAMES)
        count, share = _peaks(power_of(spectra).mean(1).cpu(), self.sample_rate / size)
        return count > 1 or share > DOMINANT

    @cached_property
    def takes_turns(self) -> bool:
        """Whether the direction at one frequency changes over time. A mode keeps its shape."""
        for local in self._local_covariances:
            overlap = _impurity(local.mean(2, keepdim=True))
            if overlap > OVERLAP and _impurity(local) < TURNS * overlap:
                return True
        return False

    @cached_property
    def shifts(self) -> bool:
        """Whether the peaks move, as notes do. A structure's only swell and fade."""
        for local in self._local_covariances:
            powers = local.diagonal().real.sum(2).clamp(min=0)
            steady = powers.sum(0) * powers.sum(1, keepdim=True) / powers.sum()
            affinity = (powers * steady).sqrt().sum() / powers.sum()
            if affinity < (DECAYING if self.transient else STEADY):
                return True
        return False

    @cached_property
    def _local_covariances(self) -> list[Tensor]:
        """Of the leading directions, complex (rows, rows, frames, frequencies), at two hops."""
        rows = self._excerpt.stretches
        # A zero for each lost sample would be a click.
        rows = rows.where(~rows.isnan(), (rows.roll(1, 2) + rows.roll(-1, 2)) / 2).nan_to_num_()
        excerpt = Excerpt(rows, self._excerpt.longest_hop)
        variances, axes = (part[..., :LEADING] for part in principal_axes(excerpt.samples))
        # Whitened only so far that noise stays small.
        excerpt = excerpt.through((axes / (variances + 0.05 * variances[0]).sqrt()).T)
        hops = excerpt.longest_hop >> 1, excerpt.longest_hop >> 3
        tilings = [excerpt.tiles(hop)[..., 2:] for hop in hops if hop >= SHORTEST_HOP]
        return [smoothed(tiles[:, None] * tiles.conj(), 1 / 3, 0.25) for tiles in tilings]

    @cached_property
    def _excerpt(self) -> Excerpt:
        return Excerpt.of(self.signals, most=FEW_SAMPLES)

    @cached_property
    def _cumulants(self) -> tuple[float, float]:
        return _cumulants(self._excerpt.samples)


def _cumulants(samples: Tensor) -> tuple[float, float]:
    """How far third and fourth moments are from a Gaussian's, in standard deviations, and the
    largest kurtosis of any source. E[|z|² z zᵀ] has the sources' kurtoses as its eigenvalues."""
    if samples.sum().isnan():
        samples = samples[:, ~samples.isnan().any(0)]
    if samples.shape[1] < 16 * len(samples) or not (samples != samples[:, :1]).any():
        return 0.0, 0.0
    samples = samples - samples.mean(1, keepdim=True)
    white = whitening_of(samples, FAINTEST).to(samples) @ samples
    size, count = white.shape
    lagged = moment(white[:, 1:], white[:, :-1])
    correlations, axes = torch.linalg.eigh((lagged + lagged.T) / 2)
    white = axes.T.to(white) @ white
    weighted = white * white.square().sum(0)
    third, fourth = weighted.mean(1).cpu(), moment(weighted, white) - (size + 2) * torch.eye(size)
    # A slow direction has fewer independent values: one in about Σ r(τ)³, for its correlations r.
    # Noise hides that from the first lag, and the means of long runs show it.
    run = count // SEGMENTS
    memories = (math.pi / 3 / -correlations.abs().clamp(1e-9, 1 - 1e-9).log()).sqrt()
    by_runs = run * white.unfold(1, run, run).mean(2).square().mean(1).cpu() / math.sqrt(3)
    values = count / memories.maximum(by_runs).clamp(min=1)
    chi_square = (fourth.square() * values.maximum(values[:, None])).sum() / (4 * size + 16)
    chi_square += third.square().double() @ values / (2 * size + 4)
    degrees = size * (size + 3) / 2
    score = (float(chi_square) - degrees) / math.sqrt(2 * degrees)
    return score, float(torch.linalg.eigvalsh(fourth)[-1])


def _peaks(powers: Tensor, bin_hz: float) -> tuple[int, float]:
    """How many peaks the channels' `powers` have beside mains hum, and their share of it all."""
    bins = powers.shape[1]
    edges = LOWEST_BIN * np.exp(np.arange(0, math.log(bins / LOWEST_BIN), BAND))
    sums = np.cumsum(powers.double().numpy(), 1)
    bands = np.diff([np.interp(edges, np.arange(bins) + 0.5, row) for row in sums])
    levels = torch.from_numpy(bands / np.diff(edges))
    medians = torch.nn.functional.pad(levels, (SIDE, SIDE), "reflect").unfold(1, SIDE, 1).median(2)
    background = medians.values[:, : -SIDE - 1].maximum(medians.values[:, SIDE + 1 :])
    ratios = (levels / background.clamp(min=1e-7 * float(powers.mean()))).numpy()
    hertz, slack = bin_hz * edges[:-1], bin_hz * (3 * np.diff(edges) + 2)
    for mains in MAINS_HZ:
        ratios[:, np.abs(hertz - mains * np.round(hertz / mains).clip(1, 3)) < slack] = 1
    logs = np.log(ratios.max(0).clip(1))
    found, _ = scipy.signal.find_peaks(logs, math.log(PROMINENT), prominence=0.7)
    return len(found), float((bands * (ratios > PROMINENT)).sum() / sums[:, -1].sum())


def _impurity(covariances: Tensor) -> float:
    """About the share of the power that lies off each covariance's main direction."""
    main = torch.view_as_real(covariances).square().sum((0, 1)).sum(-1).sqrt().sum()
    return 1 - float(main / covariances.diagonal().real.sum())
