"""Pair reference modes with measured ones, by shape and frequency."""

from collections.abc import Sequence

import numpy as np
import scipy  # loads its parts when they are first used, so other jobs start sooner

from unbraid_core.campaign.shapes import complex_shape, on_channels, reference_shape
from unbraid_core.modal.shapes import mac
from unbraid_core.types.campaign import Pairing, ReferenceMode
from unbraid_core.types.geometry import Geometry
from unbraid_core.types.result import Summary

LEAST_MAC = 0.5
# The standard deviation of log(measured / reference frequency), for a model not yet updated.
MODEL_ERROR = 0.3
# Beyond this factor in frequency, a like shape is another mode that few sensors cannot tell apart.
FARTHEST = 2.0


def annotate(
    summary: Summary, geometry: Geometry | None, reference_modes: Sequence[ReferenceMode] | None
) -> Summary:
    """The summary with the request's geometry, and with `pairing` if it has reference modes."""
    pairing = pair(summary, reference_modes) if reference_modes else None
    return summary.model_copy(update={"geometry": geometry, "pairing": pairing})


def pair(summary: Summary, references: Sequence[ReferenceMode]) -> list[Pairing]:
    """One to one, so that the sum of MACs, each discounted by its frequency's error, is largest."""
    channels = summary.diagnostics.channels
    modes = {place: each for place, each in enumerate(summary.sources) if each.shape is not None}
    measured = [on_channels(complex_shape(mode), summary, channels) for mode in modes.values()]
    macs = mac(
        np.array([reference_shape(reference, channels) for reference in references]),
        np.array(measured).reshape(-1, len(channels)),
    )
    ratios = np.outer(
        [1 / reference.frequency for reference in references],
        np.array([mode.frequency for mode in modes.values()], float),
    )
    errors = np.abs(np.log(ratios))
    allowed = (macs >= LEAST_MAC) & (errors <= np.log(FARTHEST))
    scores = allowed * macs * np.exp(-0.5 * (errors / MODEL_ERROR) ** 2)
    pairings = []
    for reference, row in zip(references, macs.tolist(), strict=True):
        by_source = dict(zip(modes, row, strict=True))
        every = [by_source.get(place) for place in range(len(summary.sources))]
        pairings.append(Pairing(reference_frequency=reference.frequency, macs=every))
    for at, column in zip(
        *scipy.optimize.linear_sum_assignment(scores, maximize=True), strict=True
    ):
        if allowed[at, column]:
            pairings[at].source = list(modes)[column]
            pairings[at].mac = float(macs[at, column])
            pairings[at].frequency_shift = float(ratios[at, column] - 1)
    return pairings
