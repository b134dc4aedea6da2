"""All that a fit leaves behind: enough to describe its sources and to find them in any record."""

import math
from dataclasses import astuple, dataclass

import numpy as np
import torch
from torch import Tensor

from unbraid_core.priors.spectra import NAMES, Leakage
from unbraid_core.solvers.whittle.estimate.laplace import Laplace
from unbraid_core.solvers.whittle.estimate.likelihood import Evaluation, evaluate
from unbraid_core.solvers.whittle.fitting import Fitted
from unbraid_core.solvers.whittle.model import Model
from unbraid_core.solvers.whittle.noise import Background
from unbraid_core.solvers.whittle.posterior import Prior, cross_spectra, prior_of
from unbraid_core.solvers.whittle.select.grouping import Group, loadings
from unbraid_core.types.task import Found

SKETCH_POINTS = 400


@dataclass(frozen=True)
class Solution:
    """`doubts` is what the parameters' own uncertainty adds to each source's variance."""

    sources: list[Found]
    prior: Prior
    mixing: Tensor
    noise_variances: Tensor
    doubts: Tensor

    def to_arrays(self) -> dict[str, np.ndarray]:
        prior, model = self.prior, self.prior.model
        tensors = {
            "priors": model.priors,
            "columns": model.mixing,
            "noise": model.noise,
            "weights": prior.weights,
            "mixing": self.mixing,
            "noise_variances": self.noise_variances,
            "doubts": self.doubts,
        }
        if model.background is not None:
            tensors |= {"knots": model.background.knots, "background": model.background.covariances}
        rows = [astuple(source) for source in self.sources]
        return {name: tensor.numpy(force=True) for name, tensor in tensors.items()} | {
            "kernels": model.kernels,
            "sharpness": prior.sharpness,
            "leakage": np.array(astuple(prior.leakage)),
            "band": np.array(prior.band or ()),
            "names": np.array([row[:2] for row in rows], str),
            "facts": np.array([row[2:] for row in rows], float),
        }

    @staticmethod
    def from_arrays(arrays: dict[str, np.ndarray]) -> "Solution":
        def part(name: str) -> Tensor:
            return torch.tensor(arrays[name])

        background = Background(part("knots"), part("background")) if "knots" in arrays else None
        model = Model(arrays["kernels"], part("priors"), part("columns"), part("noise"), background)
        leakage, band = Leakage(*arrays["leakage"].tolist()), tuple(arrays["band"].tolist())
        sources = [
            Found(*names, *(None if math.isnan(fact) else fact for fact in facts))
            for names, facts in zip(arrays["names"].tolist(), arrays["facts"].tolist(), strict=True)
        ]
        prior = Prior(model, part("weights"), arrays["sharpness"], leakage, band or None)
        return Solution(sources, prior, part("mixing"), part("noise_variances"), part("doubts"))


@torch.inference_mode()
def solution_of(fitted: Fitted, groups: list[Group], band: tuple[float, float] | None) -> Solution:
    """`groups` are the sources to report. The other components count as noise."""
    model, bands = fitted.fit.model, fitted.fit.bands
    at = evaluate(model, bands)
    mixing, weights = loadings(at, groups)
    sources, doubts = [], bands.weights[:0]
    if groups:
        laplace = Laplace.around(model, bands, fitted.pinned)
        dispersions = np.ones(model.count)
        dispersions[[group.lead for group in groups]] = [group.dispersion for group in groups]
        deviations, shares = laplace.pole_deviations(dispersions), _shares(at, mixing, weights)
        sources = [_found(at, *pair, deviations) for pair in zip(groups, shares, strict=True)]
        doubts = laplace.source_variances(weights)
    rest = model.spectrum(
        at.densities[:, :, 0] * (weights == 0).all(0)[:, None], bands.centres, 0.0
    )
    noise = _variances(at, rest[0])
    if band is not None:
        noise += (1 - _variances(at, bands.spectra)).clamp(min=0)
    return Solution(sources, prior_of(model, weights, bands, band), mixing, noise, doubts)


def spectrum_of(fitted: Fitted) -> tuple[Tensor, Tensor, Tensor]:
    """Cycles per sample, then the measured and the fitted one-sided density, for the report.

    Finer than the fit's own bands, so that it shows a peak that the fit has missed.
    """
    model, periodogram = fitted.fit.model, fitted.periodogram
    cells = periodogram.cells
    even = np.linspace(0, periodogram.count, min(SKETCH_POINTS, periodogram.count // 4 + 2))
    even = cells[np.searchsorted(cells, even).clip(max=len(cells) - 1)]
    bands = periodogram.pool(np.union1d(even, model.edges(periodogram)))
    modelled = model.spectrum(model.densities(bands)[:, :, 0], bands.centres, bands.floor)[0]
    measured, modelled = (2 * _levels(part).mean(1) for part in (bands.spectra, modelled))
    return bands.centres / math.tau, measured, modelled


def _found(
    at: Evaluation, group: Group, share: float, deviations: tuple[np.ndarray, np.ndarray]
) -> Found:
    # A record cannot show ringing that outlasts it.
    model, least_rate = at.model, 0.5 * at.bands.dispersion / at.bands.samples
    centre, rate = (float(values[group.lead]) for values in model.poles())
    slowest = math.hypot(rate, least_rate) if model.oscillates[0, group.lead] else rate
    facts = group.kind, NAMES[model.kernels[0, group.lead]], 1 / slowest
    if group.kind == "harmonic":
        return Found(*facts, centre / math.tau, explained_variance=share)
    if group.kind != "mode":
        return Found(*facts, explained_variance=share)
    centre_sd, rate_sd = (float(values[group.lead]) for values in deviations)
    natural = math.hypot(centre, rate)
    frequency = natural / math.tau, centre_sd / math.tau
    return Found(*facts, *frequency, slowest / natural, rate_sd / natural, share)


def _shares(at: Evaluation, mixing: Tensor, weights: Tensor) -> list[float]:
    """Of this record's variance, which for a slow source may be far from the prior's."""
    filters = (cross_spectra(at.model, weights, at.densities[:, :, 0]) @ at.inverse)[0]
    seen = (filters @ at.spectra * filters.conj()).sum(2).real
    shares = at.bands.widths @ seen / math.pi * mixing.abs().square().mean(0)
    return (shares / shares.sum().clamp(min=1)).tolist()


def _levels(spectra: Tensor) -> Tensor:
    return spectra.diagonal(dim1=1, dim2=2).real


def _variances(at: Evaluation, spectra: Tensor) -> Tensor:
    return at.bands.widths @ _levels(spectra) / math.pi
