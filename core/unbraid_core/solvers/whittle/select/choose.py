"""Choose a record's model by its evidence: how many sources, their kernels, and the noise."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch

from unbraid_core.limits import MOST_SOURCES
from unbraid_core.modal.identify import Hints, Peak
from unbraid_core.priors import Kernel
from unbraid_core.progress import Tick
from unbraid_core.solvers.whittle.estimate.likelihood import Evaluation, evaluate
from unbraid_core.solvers.whittle.estimate.loads import fit_loads
from unbraid_core.solvers.whittle.estimate.optimiser import Fit, optimise
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.solvers.whittle.noise import SmoothNoise, WhiteNoise
from unbraid_core.solvers.whittle.select.broadband_search import PLAIN_GAIN, BroadSearch
from unbraid_core.solvers.whittle.select.grouping import Group, gather
from unbraid_core.solvers.whittle.select.peaks import model_of, resolving
from unbraid_core.spectra.linalg import invert
from unbraid_core.spectra.periodogram import Bands, Periodogram

# A background with more than this share of the variance may be sources itself.
LOUD = 0.2
FEW_PEAKS = 4
MOST_PEAKS_IN_WHITE = 40


@dataclass(frozen=True)
class Search:
    """A model of `peaks` has their components first, in order.

    With `modes_only`, what lies beside the modes is noise.
    """

    periodogram: Periodogram
    peaks: list[Peak]
    hints: Hints
    kernels: tuple[Kernel, ...]
    modes_only: bool
    tick: Tick

    @property
    def has_modes(self) -> bool:
        return any(peak.kind == "mode" for peak in self.peaks)

    @property
    def count(self) -> int | None:
        return self.hints.count

    # Its tensors are so small that this saves a fifth of the time.
    @torch.inference_mode()
    def run(self) -> Fit:
        judged = sum(peak.kind != "broadband" for peak in self.peaks)
        if not judged and not (self.modes_only and self.peaks):
            return self._broadband_fit
        peaked = self._with_smooth_noise()
        loud = _background_share(peaked) > LOUD and not self.modes_only
        few = loud and judged <= FEW_PEAKS
        if self._is_mixture(peaked, loud):
            return self._broadband_fit
        # What lies beyond a band reaches into it, so there a structure's background is not white.
        in_band = self._is_structure and self.modes_only and self.hints.band != Hints().band
        best, lead = (peaked, math.inf) if in_band else self._best_noise(peaked, few)
        # Where broad sources lose plainly with the peaks' help, they would lose alone too.
        close = lead < PLAIN_GAIN * float(peaked.bands.weights.sum())
        if few and close and self._broadband_suffices(best.cost, peaked.bands):
            return self._broadband_fit
        if self.count is None or (short := self.count - len(self.sources(best, 0))) <= 0:
            return best
        white = self._with_white_noise(peaked) if best is peaked else best
        return self._broad(peaked.bands).grow(white, white.model.count + short, forced=True)

    @torch.inference_mode()
    def sources(self, fit: Fit, fewest: int | None = None) -> list[Group]:
        """The sources inside the band, the best supported first."""
        fewest = (self.count or 0) if fewest is None else fewest
        peaks = self.peaks if fit.model.phased.any() else []
        groups = gather(
            evaluate(fit.best, fit.bands),
            peaks,
            self.count,
            fewest,
            bool(peaks) and self._is_structure,
        )
        centres, (low, high) = fit.model.poles()[0], self.hints.band
        beyond = fit.model.resonant[0] & ((centres < low) | (centres > high))

        def unwanted(group: Group) -> bool:
            return bool(beyond[group.lead] or (self.hints.given and group.kind != "mode"))

        kept = max(fewest, len(groups) - sum(map(unwanted, groups)))
        return sorted(groups, key=unwanted)[:kept]

    @property
    def _is_structure(self) -> bool:
        return self.has_modes or (self.modes_only and self.count is None)

    @property
    def _most_broad(self) -> int:
        return min(2 * self.periodogram.channels + 4, MOST_SOURCES)

    def _with_smooth_noise(self) -> Fit:
        model = model_of(self.peaks, self.periodogram)
        bands = resolving(self.periodogram, model)
        if self._is_structure:
            return fit_loads(model, bands, 5, self.tick)
        return optimise(model, bands, 20, 0.2 * model.count, tick=self.tick, damping=0.02)

    def _broad(self, bands: Bands) -> BroadSearch:
        return BroadSearch(bands, self.kernels, self.tick)

    @cached_property
    def _broadband_fit(self) -> Fit:
        """Broad sources and white noise, with no regard to peaks."""
        broad = self._broad(self.periodogram.pool(self.periodogram.edges()))
        if self.count is None:
            return broad.by_evidence(self._most_broad)
        return broad.with_count(self.count)

    def _broadband_suffices(self, cost: float, bands: Bands) -> bool:
        """A wide kernel's knee can pass for a mode. An oscillator in its place only confirms it."""
        broad = self._broadband_fit
        return _cost_on(broad, bands) < cost and not (self.has_modes and broad.best.resonant.any())

    def _is_mixture(self, peaked: Fit, loud: bool) -> bool:
        """Whether the peaks are only the fine structure of the sources asked for, as in speech
        or an ECG. With a channel for each, a source's spectrum need not fit any kernel."""
        if (
            self.count is None
            or self.modes_only
            or not 2 <= self.count <= self.periodogram.channels
        ):
            return False
        found = sum(group.kind != "broadband" for group in self.sources(peaked, 0))
        if loud and found < self.count:
            return True
        if found <= self.count and not loud:
            return False
        gain = _gain_of_free_spectra(self._broadband_fit.best, peaked.bands)
        return _cost_on(self._broadband_fit, peaked.bands) - gain < peaked.cost

    def _best_noise(self, peaked: Fit, sources_likely: bool) -> tuple[Fit, float]:
        """The peaks with their background, or with white noise and whatever broad sources.

        Also gives the nats by which the first leads.
        """
        broad, white = self._broad(peaked.bands), self._with_white_noise(peaked)
        bar = peaked.cost if sources_likely else _cost_to_beat(peaked)
        if (sources_likely or (white.cost < bar and not self._is_structure)) and broad.misfit(
            white
        ) > 1:
            white = broad.grow(white, white.model.count + self._most_broad, to_beat=bar)
        return white if white.cost < bar else peaked, white.cost - bar

    def _with_white_noise(self, peaked: Fit) -> Fit:
        """The same peaks with their whole tails, which may be all that the background was."""
        model, bands = peaked.model, peaked.bands
        assert isinstance(model.noise, SmoothNoise)
        levels = model.noise.covariances.diagonal(dim1=1, dim2=2).real.amin(0)
        climb = partial(optimise, tick=self.tick, hold_poles=self._is_structure)
        fit = climb(replace(model, noise=WhiteNoise(levels.log()[None]), coherence=None), bands, 0)
        for _ in range(6 if peaked.model.count <= MOST_PEAKS_IN_WHITE else 0):
            before = fit.cost
            tolerance = 0.03 * fit.model.count
            fit = climb(fit.model, bands, 3, tolerance, damping=fit.damping)
            if fit.converged or fit.cost - _cost_to_beat(peaked) > (before - fit.cost) / 2:
                break
        return fit


def _cost_on(fit: Fit, bands: Bands) -> float:
    return optimise(fit.best, bands, 0).cost


def _cost_to_beat(peaked: Fit) -> float:
    """The cost that white noise must beat. Wrongly taken for white, noise biases the damping and
    turns into modes, so here the background pays only Akaike's price for its parameters."""
    model = peaked.model
    coherences = 0 if model.coherence is None else model.count * (model.count - 1)
    return peaked.cost + coherences - model.noise.parameters * (peaked.bands.parameter_cost - 1)


def _background_share(fit: Fit) -> float:
    model, bands = fit.model, fit.bands
    noise = model.noise.add_to(torch.zeros_like(bands.spectra)[None], bands.centres, 0.0)[0]
    noise, total = (part.diagonal(dim1=1, dim2=2).real.sum(1) for part in (noise, bands.spectra))
    return float(noise @ bands.widths / (total @ bands.widths))


def _gain_of_free_spectra(model: SpectralModel, bands: Bands) -> float:
    """What the same mixing gains when each source may have any spectrum, by Akaike's criterion."""
    evaluation = start = evaluate(model, bands)
    power = evaluation.densities[:, :, 0] + 1e-6
    for _ in range(12):
        evaluation = Evaluation(
            model, bands, power, *invert(model.spectrum(power, bands.centres, bands.floor))
        )
        expected, seen = evaluation.along(model.mixing)
        power = power * (seen / expected).nan_to_num(1).clamp(0.1, 10)
    return float(start.loss - evaluation.loss) - power.numel()
