"""One mode's shape from its parts, which each set-up measured at a scale of its own.

The model is part[k, c] = scale[k] * shape[c] + error, fitted by weighted least squares over all
set-ups at once, so that no set-up is the master and a chain of references works as well as fixed
ones. A weak prior, that each part is about as large as the others, settles what the references
leave open.
"""

from dataclasses import dataclass

import numpy as np

STEPS = 50
# The prior's standard deviation of a log scale, with each part at unit rms.
PRIOR_SD = 1.0


@dataclass(frozen=True)
class Scaled:
    """`shape` is NaN at a channel that no part has. `scales` have unit rms."""

    shape: np.ndarray
    shape_sd: np.ndarray
    scales: np.ndarray
    scale_sd: np.ndarray  # relative, of each part against the rest
    misfit: float  # chi-squared per degree of freedom: about 1 if the references agree


def scale_parts(parts: np.ndarray, sds: np.ndarray) -> Scaled:
    """`parts` and `sds` are (set-ups, channels), NaN where a set-up lacks the channel."""
    measured = np.isfinite(parts).any(0)
    sizes = np.sqrt(np.nanmean(np.abs(parts) ** 2, axis=1, keepdims=True))
    values = np.nan_to_num(parts / sizes)[:, measured].astype(complex)
    weights = np.nan_to_num((sizes / sds) ** 2)[:, measured]
    scales = _chained(values)
    for _ in range(STEPS):
        shape, information, gradient = _linearised(values, weights, scales)
        step = np.linalg.solve(information, gradient)
        scales = scales * np.exp(step / max(1, 2 * np.abs(step).max()))
        if np.abs(step).max() < 1e-6:
            break
    # References that disagree by more than their errors show that all errors are larger.
    squares = (weights * np.abs(values - np.outer(scales, shape)) ** 2).sum()
    spare = np.count_nonzero(weights) - len(shape) - len(scales) + 1
    misfit = float(squares / spare) if spare > 0 else 0.0
    weights = weights / max(1, misfit)
    shape, information, _ = _linearised(values, weights, scales)
    covariance = np.linalg.inv(information)
    variances = _shape_variances(shape, weights * np.abs(scales[:, None]) ** 2, covariance)
    centred = np.eye(len(scales)) - 1 / len(scales)
    scale_sd = np.sqrt(np.abs(np.diag(centred @ covariance @ centred)))
    scales = scales * sizes[:, 0]
    typical = np.sqrt(np.mean(np.abs(scales) ** 2))
    whole, whole_sd = np.full(len(measured), np.nan, complex), np.full(len(measured), np.nan)
    whole[measured], whole_sd[measured] = shape * typical, np.sqrt(variances) * typical
    return Scaled(whole, whole_sd, scales / typical, scale_sd, misfit)


def _chained(values: np.ndarray) -> np.ndarray:
    """A start: turn each part to those before it, taking the best linked one first."""
    scales = np.ones(len(values), complex)
    known, waiting = values[0].copy(), list(range(1, len(values)))
    while waiting:
        links = values[waiting] @ known.conj()
        best = int(np.abs(links).argmax())
        part = waiting.pop(best)
        scales[part] = np.exp(1j * np.angle(links[best]))
        known = np.where(known == 0, values[part] / scales[part], known)
    return scales


def _linearised(
    values: np.ndarray, weights: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best shape for these scales, and the log scales' information and gradient given it."""
    precisions = weights * np.abs(scales[:, None]) ** 2
    totals = precisions.sum(0)
    unscaled = values / scales[:, None]
    shape = (precisions * unscaled).sum(0) / totals
    energy = precisions * np.abs(shape) ** 2
    information = np.diag(energy.sum(1) + PRIOR_SD**-2) - (energy / totals) @ precisions.T
    gradient = (precisions * (unscaled - shape)) @ shape.conj()
    return shape, information, gradient - np.log(np.abs(scales)) / PRIOR_SD**2


def _shape_variances(
    shape: np.ndarray, precisions: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    """Each channel's own error, and what the scales add but for a factor common to all."""
    totals = precisions.sum(0)
    slopes = precisions / totals * shape
    slopes = slopes - np.outer(slopes @ shape.conj(), shape) / np.vdot(shape, shape)
    return 1 / totals + np.abs((slopes.conj() * (covariance @ slopes)).sum(0))
