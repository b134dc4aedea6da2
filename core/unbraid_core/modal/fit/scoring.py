"""Fisher scoring with Levenberg-Marquardt damping, all windows in one batch."""

import numpy as np
from scipy.linalg.lapack import sposv

from unbraid_core.modal.fit.factor import (
    DIRECT,
    GAIN,
    LOADS,
    POLES,
    SHAPES,
    Evaluation,
    Problem,
    as_real,
)
from unbraid_core.modal.fit.windows import SLOTS
from unbraid_core.progress import Tick

AT_POLES = slice(0, 2 * SLOTS)  # among the real parameters


def start(problem: Problem, shapes: np.ndarray) -> np.ndarray:
    """Independent peaks on a sloping background. `shapes` is (windows, SLOTS, 2)."""
    spectra, size = problem.spectra.reshape(len(shapes), 4, -1), len(shapes)
    heights = 1 / (1 + problem.offsets.imag**2)
    logs, along = np.log(problem.floor), problem.bends[:, 0]
    away = np.minimum(problem.counts, 4) * (1 - heights.max(1)) ** 4 * np.gradient(along, axis=1)
    away = away.clip(0) + 1e-9
    along = along - np.average(along, 1, away, keepdims=True)
    gains = (away * along * logs).sum(1) / (away * (along**2 + 0.05)).sum(1) / 2
    level = np.exp(2 * gains[:, None] * problem.bends[:, 0])
    spectra = spectra / level[:, None]
    totals = problem.floor + np.roll(problem.floor, 1, 1) + np.roll(problem.floor, -1, 1)
    weights = np.concatenate([(level / totals)[:, None], heights**2], 1) * problem.counts[:, None]
    means = (weights / weights.sum(2, keepdims=True).clip(1e-30)) @ spectra.mT
    means = means.reshape(size, SLOTS + 1, 2, 2).astype(complex)
    direct = np.linalg.cholesky(means[:, 0] * (1 + 1e-4 * np.eye(2)) + 1e-9 * np.eye(2))
    whitener = np.linalg.inv(direct)
    axes = shapes @ whitener.mT + 1e-20
    axes /= np.linalg.norm(axes, axis=2, keepdims=True)
    filters = axes.conj() @ whitener
    ratios = np.einsum("wki,wkij,wkj->wk", filters, means[:, 1:], filters.conj()).real
    sizes = np.sqrt(np.sqrt(1.3 * ratios.clip(1.2)) - 1)[..., None]
    parameters = np.zeros((size, GAIN + 1), "F")
    parameters[:, SHAPES] = (axes @ direct.mT * sizes).reshape(size, -1)
    parameters[:, LOADS] = (axes.conj() * sizes).reshape(size, -1)
    parameters[:, DIRECT] = direct.reshape(size, 4)
    parameters[:, GAIN] = gains
    return parameters


def fit(
    problem: Problem, parameters: np.ndarray, steps: int, tolerance: float, tick: Tick
) -> np.ndarray:
    """Step each window until it gains less than `tolerance` times its residuals' own scatter."""
    parameters, live = parameters.copy(), np.arange(len(parameters))
    now = Evaluation(problem, parameters)
    loss, dampings = now.loss, np.full(len(live), 0.25, "f")
    information, gradient = _linearised(now, slice(None))
    sizes = (problem.counts > 0).sum(1).clip(1)
    for step in range(steps):
        tick()
        ridge = dampings[:, None] * (np.einsum("wii->wi", information) + 0.1) + 1e-4
        # At first the poles are held: under a shared load the start would drag them away.
        ridge[:, AT_POLES] += _held(problem, parameters[live], gradient) if step > 1 else 1e9
        change = _solved(information, ridge, gradient)
        trial = _moved(problem, parameters[live], change)
        tried = Evaluation(problem, trial)
        gain = loss - tried.loss
        better = gain > 0
        parameters[live[better]], loss = trial[better], np.minimum(loss, tried.loss)
        scatter = (tried.weighted_residuals()[:, :2] ** 2).sum(2).max(1) / sizes[live]
        settled = (np.abs(gain) < tolerance * scatter.clip(1e-3, 10)) & (dampings < 0.1)
        dampings = np.where(better, dampings / 2, dampings * 4)
        going = ~settled & (dampings < 100)
        if step == steps - 1 or not going.any():
            break
        if (moved := better & going).any():
            information[moved], gradient[moved] = _linearised(tried, moved)
        if not going.all():
            problem, live, loss = problem[going], live[going], loss[going]
            dampings, information, gradient = dampings[going], information[going], gradient[going]
    return parameters


def _linearised(at: Evaluation, chosen: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
    """The Fisher information, and minus the loss's gradient."""
    jacobian = at.jacobian(chosen)
    residuals = at.weighted_residuals()[chosen].reshape(len(jacobian), 1, -1)
    information = jacobian.mT @ jacobian
    np.einsum("wii->wi", information)[:] += at.problem.precisions[chosen]
    return information, (residuals @ jacobian)[:, 0] - at.prior_gradient[chosen]


def _held(problem: Problem, parameters: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Curvature that keeps a weak pole's step short, and one at its bound where it is."""
    now, low, high = map(as_real, (parameters[:, POLES], problem.lowest, problem.highest))
    gradient = gradient[:, AT_POLES]
    return np.where(np.where(gradient > 0, now >= high, now <= low), 1e9, np.abs(gradient))


def _solved(information: np.ndarray, ridge: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The damped step, or none where rounding spoils it. numpy would solve in double precision."""
    matrices, steps = information.copy(), gradient.copy()
    np.einsum("wii->wi", matrices)[:] += ridge
    for matrix, step in zip(matrices.mT, steps, strict=True):
        if sposv(matrix, step, lower=True, overwrite_a=True, overwrite_b=True)[2]:
            step[:] = 0
    return steps


def _moved(problem: Problem, parameters: np.ndarray, change: np.ndarray) -> np.ndarray:
    moved = parameters + change.view("F")
    poles, low, high = map(as_real, (moved[:, POLES], problem.lowest, problem.highest))
    np.minimum(np.maximum(poles, low), high, out=poles)
    return moved
