"""What the record leaves unknown about the fitted parameters, and what follows from that."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from unbraid_core.solvers.whittle.estimate.fisher import pack_mixing, shifted
from unbraid_core.solvers.whittle.estimate.likelihood import evaluate
from unbraid_core.solvers.whittle.estimate.optimiser import information
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.spectra.periodogram import Bands

DRAWS = 32
DRAW_WORK = 600_000  # matrix entries over all draws
SMALL = 0.01  # draws are shrunk by this, and their effect scaled back: a first-order answer


@dataclass(frozen=True)
class Laplace:
    """The parameters' posterior, as a normal with precision `root @ root.T`."""

    model: SpectralModel
    bands: Bands
    root: Tensor

    @staticmethod
    def around(model: SpectralModel, bands: Bands, constraints: list[Tensor]) -> "Laplace":
        """`constraints` are changes of the mixing that each cost half a nat more."""
        model = replace(model, coherence=None)
        fisher, mixing = information(model, bands), model.mixing[0]
        constraints = list(constraints)
        for index in np.flatnonzero(model.phased[0]):
            # A column's overall phase is a convention.
            constraints.append(torch.zeros_like(mixing))
            constraints[-1][:, index] = 1e-3j * mixing[:, index]
        if constraints:
            changes = pack_mixing(model, torch.stack(constraints))
            changes = changes / changes.square().sum(1, keepdim=True).clamp(min=1e-30)
            fisher.addmm_(changes.T, changes)
        # Every parameter is of order one before the record is seen.
        fisher.diagonal().add_(1)
        # The least ridge that outweighs the matrix's rounding.
        for ridge in (1e-9, 1e-6, 1e-5, 1e-4, 1e-3):
            root, failed = torch.linalg.cholesky_ex(fisher + (ridge * fisher.diagonal()).diag())
            if not failed:
                break
        return Laplace(model, bands, root.masked_fill(failed > 0, torch.nan))

    def source_variances(self, weights: Tensor) -> Tensor:
        """How far each source's mean moves with the parameters, its free scale aside."""
        model, bands = self.model, self.bands
        draws = max(
            4,
            min(
                DRAWS, DRAW_WORK // (bands.spectra[..., 0].numel() * (model.channels + model.count))
            ),
        )
        noise = torch.randn(len(self.root), draws).to(self.root)
        changes = SMALL * torch.linalg.solve_triangular(self.root.T, noise, upper=True).T
        changes = torch.cat([torch.zeros_like(changes[:1]), changes])
        nearby = shifted(model.candidates([0] * len(changes)), changes)
        nearby.frequencies.clamp_(min=model.frequencies / 2)
        evaluation = evaluate(nearby, bands)
        filters = (
            nearby.cross_spectra(weights, evaluation.densities[:, :, 0], bands.centres)
            @ evaluation.inverse
        )
        shifts = (filters[1:] - filters[0]) / SMALL
        measured = evaluation.spectra * (bands.widths / math.pi)[:, None, None]
        own = filters[0] @ measured
        total = (shifts @ measured * shifts.conj()).sum((1, 3)).real
        along = (own * shifts.conj()).sum((1, 3)).real.square()
        size = (own * filters[0].conj()).sum((0, 2)).real.clamp(min=1e-30)
        return (total - along / size).mean(0).clamp(0, 1)
