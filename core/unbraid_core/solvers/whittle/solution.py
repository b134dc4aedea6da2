"""All that a fit leaves behind: enough to describe its sources and to find them in any record."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from unbraid_core.modal.identify import Peak
from unbraid_core.priors import KERNELS, MATERN, OSCILLATOR, PEAK, SQUARED_EXPONENTIAL, Kernel
from unbraid_core.solvers.whittle.estimate.laplace import Laplace
from unbraid_core.solvers.whittle.estimate.likelihood import Evaluation, evaluate
from unbraid_core.solvers.whittle.fitting import Fitted
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.solvers.whittle.noise import noise_from_arrays
from unbraid_core.solvers.whittle.posterior import Smoother, smoother_of
from unbraid_core.solvers.whittle.select.grouping import Group, loadings
from unbraid_core.spectra.leakage import Leakage
from unbraid_core.types.task import Found

SKETCH_POINTS = 400
HIDDEN_OVERTONES = 0.5  # of the noise along a periodic source's column
# The stored columns of `names` and `facts`. A new one goes last, since older models lack it.
NAMES = ("kind", "prior")
FACTS = (
    "length_scale",
    "frequency",
    "frequency_sd",
    "damping_ratio",
    "damping_ratio_sd",
    "explained_variance",
    "confidence",
)
# Format 1 stored a number for each kernel.
NUMBERED_KERNELS: tuple[Kernel, ...] = (SQUARED_EXPONENTIAL, MATERN, OSCILLATOR, PEAK)


@dataclass(frozen=True)
class Solution:
    """`parameter_variances` is what the fit's own error adds to each source's variance."""

    sources: list[Found]
    smoother: Smoother
    mixing: Tensor
    noise_variances: Tensor
    parameter_variances: Tensor

    def to_arrays(self) -> dict[str, np.ndarray]:
        smoother, model = self.smoother, self.smoother.model
        tensors = {
            "priors": model.kernel_parameters,
            "columns": model.mixing,
            "weights": smoother.weights,
            "mixing": self.mixing,
            "noise_variances": self.noise_variances,
            "doubts": self.parameter_variances,
        }
        if model.coherence is not None:
            tensors["coherence"] = model.coherence
        names, facts = (
            [[getattr(source, column) for column in columns] for source in self.sources]
            for columns in (NAMES, FACTS)
        )
        return {name: tensor.numpy(force=True) for name, tensor in tensors.items()} | {
            **model.noise.to_arrays(),
            "kernel_names": model.by_kernel("name").astype(str),
            "phased": model.phased,
            "sharpness": smoother.sharpness,
            "leakage": np.array([smoother.leakage.width, smoother.leakage.skirt]),
            "band": np.array(smoother.band or ()),
            "names": np.array(names, str),
            "facts": np.array(facts, float),
        }

    @staticmethod
    def from_arrays(arrays: dict[str, np.ndarray]) -> "Solution":
        def part(name: str) -> Tensor:
            return torch.tensor(arrays[name])

        noise = noise_from_arrays(arrays)
        coherence = part("coherence") if "coherence" in arrays else None
        model = SpectralModel(_kernels(arrays), part("priors"), part("columns"), noise, coherence)
        width, skirt = arrays["leakage"].tolist()
        leakage, band = Leakage(width=width, skirt=skirt), tuple(arrays["band"].tolist())
        sources = []
        for names, facts in zip(arrays["names"].tolist(), arrays["facts"].tolist(), strict=True):
            fields = dict(zip((*NAMES, *FACTS), (*names, *facts), strict=False))
            sources.append(Found(**{name: x for name, x in fields.items() if x == x}))  # no NaN
        smoother = Smoother(model, part("weights"), arrays["sharpness"], leakage, band or None)
        return Solution(sources, smoother, part("mixing"), part("noise_variances"), part("doubts"))


def _kernels(arrays: dict[str, np.ndarray]) -> np.ndarray:
    if "kernels" in arrays:
        kernels = [NUMBERED_KERNELS[number] for number in arrays["kernels"][0]]
    else:
        named = zip(arrays["kernel_names"][0], arrays["phased"][0], strict=True)
        kernels = [PEAK if phased else KERNELS[name] for name, phased in named]
    return np.array([kernels], object)


@torch.inference_mode()
def solution_of(
    fitted: Fitted, groups: list[Group], band: tuple[float, float] | None, with_arrays: bool
) -> Solution:
    """`groups` are the sources to report. The other components count as noise."""
    model, bands = fitted.fit.model, fitted.fit.bands
    evaluation = evaluate(model, bands)
    mixing, weights = loadings(evaluation, groups)
    shares = _shares(evaluation, mixing, weights)
    sources = [_found(evaluation, *pair) for pair in zip(groups, shares, strict=True)]
    parameter_variances = bands.weights.new_zeros(len(groups))
    if groups and (with_arrays or model.coherence is None):
        laplace = Laplace.around(model, bands, fitted.constraints)
        parameter_variances = laplace.source_variances(weights)
    rest = model.spectrum(
        evaluation.densities[:, :, 0] * (weights == 0).all(0)[:, None], bands.centres, 0.0
    )
    noise = _variances(evaluation, rest[0])
    if not model.noise.local:
        # A periodic source's weakest overtones lie in the noise, where no component holds them.
        periodic = noise.new_tensor([group.kind == "harmonic" for group in groups])
        hidden = HIDDEN_OVERTONES / (mixing.abs().square() / noise[:, None]).sum(0)
        parameter_variances = parameter_variances + (periodic * hidden).nan_to_num().clamp(max=1)
    if band is not None:
        noise += (1 - _variances(evaluation, bands.spectra)).clamp(min=0)
    return Solution(
        sources, smoother_of(model, weights, bands, band), mixing, noise, parameter_variances
    )


def spectrum_of(fitted: Fitted) -> tuple[Tensor, Tensor, Tensor]:
    """Cycles per sample, then the measured and the fitted one-sided density, for the report.

    Finer than the fit's own bands, so that it shows a peak that the fit has missed.
    """
    model, periodogram = fitted.fit.model, fitted.periodogram
    cells = periodogram.cells
    even = np.linspace(0, periodogram.count, min(SKETCH_POINTS, periodogram.count // 4 + 2))
    even = cells[np.searchsorted(cells, even).clip(max=len(cells) - 1)]
    bands = periodogram.pool(np.union1d(even, model.edges(periodogram)))
    modelled = model.spectrum(
        model.densities(bands.nodes, bands.leakage)[:, :, 0], bands.centres, bands.floor
    )[0]
    measured, modelled = (2 * _levels(part).mean(1) for part in (bands.spectra, modelled))
    return bands.centres / math.tau, measured, modelled


def found_mode(peak: Peak, share: float) -> Found:
    natural = peak.natural_frequency
    return Found(
        kind="mode",
        prior=PEAK.name,
        length_scale=1 / peak.rate,
        frequency=natural / math.tau,
        frequency_sd=peak.frequency_sd / math.tau,
        damping_ratio=peak.damping_ratio,
        damping_ratio_sd=peak.rate_sd / natural,
        explained_variance=share,
        confidence=peak.confidence,
        shape_sd=tuple(peak.shape_sd.tolist()),
    )


def _found(evaluation: Evaluation, group: Group, share: float) -> Found:
    if group.kind == "mode" and group.peak:
        return found_mode(group.peak, share)
    kernel, rate = evaluation.model.kernels[0, group.lead], evaluation.model.poles()[1][group.lead]
    if kernel.resonant:  # a record cannot show ringing that outlasts it
        rate = math.hypot(rate, 0.5 / evaluation.bands.samples)
    found = Found(group.kind, kernel.name, 1 / float(rate), explained_variance=share)
    if group.kind != "harmonic":
        return found
    confidence = min(group.peak.confidence, 0.49) if group.peak else 0.0
    return replace(found, frequency=float(group.fundamental) / math.tau, confidence=confidence)


def _shares(evaluation: Evaluation, mixing: Tensor, weights: Tensor) -> list[float]:
    """Of this record's variance, which for a slow source may be far from the prior's."""
    densities, centres = evaluation.densities[:, :, 0], evaluation.bands.centres
    filters = (evaluation.model.cross_spectra(weights, densities, centres) @ evaluation.inverse)[0]
    seen = (filters @ evaluation.spectra * filters.conj()).sum(2).real
    shares = evaluation.bands.widths @ seen / math.pi * mixing.abs().square().mean(0)
    return (shares / shares.sum().clamp(min=1)).tolist()


def _levels(spectra: Tensor) -> Tensor:
    return spectra.diagonal(dim1=1, dim2=2).real


def _variances(evaluation: Evaluation, spectra: Tensor) -> Tensor:
    return evaluation.bands.widths @ _levels(spectra) / math.pi
