"""Search for sources of any width, beside white noise."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from unbraid_core.priors.kernel import (
    SHORTEST,
    Grid,
    Kernel,
)
from unbraid_core.progress import Tick
from unbraid_core.solvers.whittle.estimate.likelihood import evaluate
from unbraid_core.solvers.whittle.estimate.optimiser import CLOSE, Fit, optimise
from unbraid_core.solvers.whittle.model import SpectralModel, stack
from unbraid_core.solvers.whittle.noise import WhiteNoise
from unbraid_core.spectra.periodogram import Bands

STARTS = 12
# With this many frequencies a wrong optimum shows as misfit, so a few starts may be enough.
TELLING = 50_000
FEW = 4  # while there are no more sources, each new one reopens the choice of all kernels
# Beyond this many Fisher entries in a batch, fewer candidates are tried at once.
BATCH_ENTRIES = 400_000
# A source that wins this many nats for each frequency is there, however badly the rest fits.
PLAIN_GAIN = 0.1


@dataclass(frozen=True)
class BroadSearch:
    """`kernels` are those that a source may take; a new source starts with the first."""

    bands: Bands
    kernels: tuple[Kernel, ...]
    tick: Tick

    def with_count(self, count: int) -> Fit:
        if self.bands.weights.sum() > TELLING:
            fit = self.settle(self.fresh(count, STARTS // 4))
            if self.misfit(fit) <= 1:
                return fit
        fit = self.settle(self.fresh(count, STARTS))
        for _ in range(2):
            if self.misfit(fit) <= 1:
                break
            better = self.rekernel(self.settle(stack([fit.best, self.replaced(fit.best)])))
            fit, gain = better, fit.cost - better.cost
            if gain < CLOSE * self.misfit(fit) ** 2:
                break
        return fit

    def by_evidence(self, most: int) -> Fit:
        """Add sources for as long as each pays for its parameters."""
        level = self.bands.weights @ self.bands.real_spectra.diagonal(dim1=1, dim2=2)
        noise = WhiteNoise((level / self.bands.weights.sum()).log()[None])
        fit = optimise(SpectralModel.of_noise(noise, self.bands.real_spectra), self.bands, 0)
        return self.pruned(self.grow(fit, most, afresh=True))

    def grow(
        self,
        fit: Fit,
        most: int,
        afresh: bool = False,
        forced: bool = False,
        to_beat: float = math.inf,
    ) -> Fit:
        """Gives up once `to_beat` is out of reach, as each source gains less than the last."""
        first = fit.model.count
        while fit.model.count < most:
            starts = [self.extended(fit.best)]
            if afresh and fit.model.count:
                starts.append(self.fresh(fit.model.count + 1, STARTS // 2))
            larger = self.settle(stack(starts), None if forced else fit.cost)
            if not forced and larger.cost > fit.cost:
                break
            if self.misfit(larger) > 1:
                larger = self.rekernel(larger, 0 if larger.model.count <= FEW else fit.model.count)
            # Where no model fits, every new source finds something: ask more of it.
            added = larger.model.parameters[0] - fit.model.parameters[0]
            doubt = added * self.bands.parameter_cost * (self.misfit(larger) - 1)
            plain = PLAIN_GAIN * float(self.bands.weights.sum())
            if not forced and fit.cost - larger.cost < min(doubt, plain):
                break
            gain, fit = fit.cost - larger.cost, larger
            if fit.cost - to_beat > gain * (most - fit.model.count) > 0:
                return fit
        return (
            self.rekernel(fit)
            if fit.model.count > max(first, FEW) and self.misfit(fit) > 1
            else fit
        )

    def pruned(self, fit: Fit) -> Fit:
        """Drop what later sources have made needless."""
        while fit.model.count > 1:
            every = list(range(fit.model.count))
            weakest = np.argsort(fit.best.mixing[0].norm(dim=0).cpu().numpy())
            fewer = [fit.best.components(every[:i] + every[i + 1 :]) for i in weakest]
            smaller = self.settle(stack(fewer[: _room(fit.model)]), fit.cost)
            if smaller.cost > fit.cost:
                break
            fit = smaller
        return fit

    def settle(self, starts: SpectralModel, to_beat: float | None = None) -> Fit:
        """A few steps for every start, then the rest for the most promising."""
        fit = optimise(starts, self.bands, 10, 0.3, tick=self.tick)
        if to_beat is not None and fit.converged and fit.cost > to_beat + CLOSE:
            return fit
        leaders = fit.model.candidates(np.arange(max(1, min(starts.batch // 2, 5))))
        # Gains that are tiny beside what no candidate explains are not worth a step.
        tolerance = 0.03 * max(self.misfit(fit), 1) ** 2
        return optimise(leaders, self.bands, 60, min(tolerance, 5), tick=self.tick, damping=1e-3)

    def misfit(self, fit: Fit) -> float:
        """The residual's χ² over the most that chance would give."""
        evaluation = evaluate(fit.best, self.bands)
        channels = fit.model.channels
        residual = evaluation.inverse[0] @ evaluation.spectra - torch.eye(
            channels, device=evaluation.inverse.device
        )
        square = float((residual * residual.mT).sum((1, 2)).real @ self.bands.weights)
        each = channels**2 if residual.is_complex() else channels * (channels + 1) / 2
        freedom = max(each * len(residual) - fit.model.parameters[0], 1)
        return square / (freedom + 2 * math.sqrt(2 * freedom))

    def fresh(self, count: int, number: int) -> SpectralModel:
        """Length scales spread over the plausible range, with columns that suit them."""
        bands, measured = self.bands, self.bands.real_spectra
        levels = measured.diagonal(dim1=1, dim2=2)
        channels = levels.shape[1]
        number = min(number, _room_for(count * (channels + 1)))
        # From the highest frequency that stands above the noise to the lowest that holds power.
        power = (levels.sum(1) * bands.widths).cumsum(0)
        slowest, fastest = bands.centres[
            torch.searchsorted(power, power[-1] * power.new_tensor([0.15, 0.985]))
        ]
        rungs = (torch.arange(count) + torch.rand(number, count)).to(power) / count
        lengths = (1 / fastest * (1.2 * fastest / slowest) ** rungs).clamp(min=1.2 * SHORTEST)
        near = (-2 * (bands.centres * lengths[..., None] / 1.5).log().square()).exp() + 1e-12
        local = torch.einsum("rik,kab->riab", near * bands.weights / levels.sum(1), measured)
        columns = (local @ torch.randn(number, count, channels, 1).to(power))[..., 0].mT
        columns = columns / columns.norm(dim=1, keepdim=True) * (power[-1] / math.pi / count).sqrt()
        if count <= channels:
            columns[0], lengths[0] = self._diagonalising(count)
        quietest = (levels * (1 + 3 / bands.weights[:, None])).amin(0)
        noise = torch.minimum(quietest / 2, 0.02 * levels.mean(0)).log().expand(number, -1)
        kernels = np.full((number, count), self.kernels[0])
        return SpectralModel(
            kernels, self._start(self.kernels[0], lengths), columns, WhiteNoise(noise)
        )

    def extended(self, model: SpectralModel) -> SpectralModel:
        """One more source, at each of a few length scales, where it explains the most."""
        bands, kernel = self.bands, self.kernels[0]
        evaluation = evaluate(model, bands)
        longest = math.log10(max(1 / float(bands.centres[0]), 2))
        lengths = torch.logspace(math.log10(1.2 * SHORTEST), longest, 12).to(bands.weights)
        parameters = self._start(kernel, lengths)
        grid = Grid(bands.nodes, bands.leakage)
        power = kernel.spectrum(grid, parameters.T[..., None, None], False)[0].mean(1)
        expected, seen = (
            ((power * bands.weights) @ part[0].real.flatten(1)).view(12, model.channels, -1)
            for part in (evaluation.inverse, evaluation.excess)
        )
        ridge = 1e-9 * expected.diagonal(dim1=1, dim2=2).diag_embed()
        whitener = torch.linalg.inv(torch.linalg.cholesky(expected + ridge))
        columns = (whitener.mT @ torch.linalg.eigh(whitener @ seen @ whitener.mT)[1][..., -1:])[
            ..., 0
        ]
        columns = columns / columns.norm(dim=1, keepdim=True)
        expected, seen = (part[0] for part in evaluation.along(columns.T[None].to(model.mixing)))
        variances = torch.logspace(-6, 0.5, 16).to(power)[:, None, None] * model.channels
        share = variances * power * expected
        gains, best = ((share * seen / expected / (1 + share) - share.log1p()) @ bands.weights).max(
            0
        )
        chosen = gains.argsort(descending=True)[: min(4, _room(model))]
        columns = (columns * variances[best, 0].sqrt())[chosen, :, None].to(model.mixing)
        return model.candidates([0] * len(chosen)).adding(kernel, parameters[chosen, None], columns)

    def replaced(self, model: SpectralModel) -> SpectralModel:
        """Each of the weaker sources swapped for a new one, and a few new starts."""
        every = list(range(model.count))
        weakest = model.mixing[0].norm(dim=0).argsort().tolist()[: min(4, _room(model))]
        swaps = [self.extended(model.components(every[:i] + every[i + 1 :])) for i in weakest]
        return stack(
            [*(swap.candidates([0]) for swap in swaps), self.fresh(model.count, STARTS // 2)]
        )

    def rekernel(self, fit: Fit, first: int = 0) -> Fit:
        """Try each broad source from `first` on with each other kernel, and keep what pays."""
        for _ in range(min(3, fit.model.count - first)):
            model = fit.best
            free = np.flatnonzero(~model.phased[0]).tolist()
            free = [index for index in free if index >= first]
            moves = [(free, kernel) for kernel in self.kernels[1:] if len(free) > 1]
            moves += [([i], k) for i in free for k in self.kernels if k != model.kernels[0, i]]
            if not moves:
                break
            starts = [self._changed(model, *move) for move in moves[: max(_room(model), 2)]]
            changed = self.settle(stack(starts), fit.cost)
            if changed.cost > fit.cost - 1:
                break
            fit = changed
            if self.misfit(fit) <= 1:
                break
        return fit

    def _changed(self, model: SpectralModel, chosen: list[int], kernel: Kernel) -> SpectralModel:
        kernels, parameters = model.kernels.copy(), model.kernel_parameters.clone()
        chosen = [index for index in chosen if kernels[0, index] != kernel]
        evaluation = evaluate(model, self.bands)
        expected, seen = evaluation.along(model.mixing)
        # Each source's own spectrum, as the record has it.
        own = (evaluation.densities[:, :, 0] * seen / expected)[0, chosen]
        bands = self.bands
        parameters[0, chosen] = kernel.matching(bands.centres, own, bands.widths, bands.samples)
        kernels[0, chosen] = kernel
        return replace(model, kernels=kernels, kernel_parameters=parameters)

    def _start(self, kernel: Kernel, lengths: Tensor) -> Tensor:
        return kernel.start(lengths, *self.bands.centres[[0, -1]].tolist())

    def _diagonalising(self, count: int) -> tuple[Tensor, Tensor]:
        """The columns that decorrelate both the record and its slope, and their length scales."""
        bands = self.bands
        weights = torch.stack([bands.widths, bands.widths * bands.centres.square()]) / math.pi
        total, slope = torch.einsum("wk,kab->wab", weights, bands.real_spectra)
        variances, axes = (part[..., -count:] for part in torch.linalg.eigh(total))
        scales = variances.clamp(min=1e-12).sqrt()
        roughness, turn = torch.linalg.eigh((axes / scales).T @ slope @ (axes / scales))
        return axes * scales @ turn, roughness.clamp(min=1e-12).rsqrt()


def _room(model: SpectralModel) -> int:
    return _room_for(int(model.parameters[0]))


def _room_for(parameters: int) -> int:
    return max(1, min(2 * STARTS, BATCH_ENTRIES // parameters**2))
