"""Choose a record's model by its evidence: how many sources, their kernels, and the noise."""

from collections.abc import Callable
from dataclasses import replace

from unbraid_core.limits import MOST_SOURCES
from unbraid_core.solvers.collapsed.bands import Periodogram
from unbraid_core.solvers.collapsed.broad import BroadSearch
from unbraid_core.solvers.collapsed.kernels import Kernel
from unbraid_core.solvers.collapsed.peaks import find_peaks, force_peaks
from unbraid_core.solvers.collapsed.scoring import Fit, score
from unbraid_core.solvers.collapsed.sources import gather

KERNELS = {
    "auto": (Kernel.SQUARED_EXPONENTIAL, Kernel.MATERN, Kernel.OSCILLATOR),
    "squared-exponential": (Kernel.SQUARED_EXPONENTIAL,),
    "matern": (Kernel.MATERN,),
    "oscillator": (Kernel.OSCILLATOR,),
}
# A background with more than this share of the variance may be sources itself.
LOUD = 0.25


def search(
    periodogram: Periodogram, count: int | None, prior: str, tick: Callable[[], None]
) -> Fit:
    """The best model that has at least `count` sources, or any number for None."""
    kernels = KERNELS[prior]
    peaked = find_peaks(periodogram, MOST_SOURCES, tick) if Kernel.OSCILLATOR in kernels else None
    if peaked is None:
        return _broad_alone(periodogram, count, kernels, tick)
    broad = BroadSearch(peaked.bands, kernels, tick)
    white = _with_white_noise(peaked, tick)
    loud = background_share(peaked) > LOUD
    if white.cost < peaked.cost and broad.misfit(white) > 1:
        white = broad.grow(white, white.model.count + 2)
    best = min(white, peaked, key=lambda fit: fit.cost)
    if count is not None:
        best = _reach(periodogram, best, count, broad)
    if loud and False:
        alone = _broad_alone(periodogram, count, kernels, tick)
        if score(alone.best, peaked.bands, 0).cost < best.cost:
            return alone
    return best


def background_share(fit: Fit) -> float:
    background, bands = fit.model.background, fit.bands
    assert background is not None
    noise = background.spectrum(background.hats(bands.centres))
    noise, total = (part.diagonal(dim1=1, dim2=2).real.sum(1) for part in (noise, bands.spectra))
    return float(noise @ bands.widths / (total @ bands.widths))


def _broad_alone(
    periodogram: Periodogram,
    count: int | None,
    kernels: tuple[Kernel, ...],
    tick: Callable[[], None],
) -> Fit:
    broad = BroadSearch(periodogram.pool(periodogram.edges()), kernels, tick)
    if count is None:
        return broad.by_evidence(min(2 * periodogram.channels + 4, MOST_SOURCES))
    return broad.with_count(count)


def _with_white_noise(peaked: Fit, tick: Callable[[], None]) -> Fit:
    """The same peaks with their whole tails, which may be all that the background was."""
    background = peaked.model.background
    assert background is not None
    noise = background.covariances.diagonal(dim1=1, dim2=2).real.amin(0).log()
    fit = score(replace(peaked.model, noise=noise[None], background=None), peaked.bands, 0)
    for _ in range(4):
        before, fit = fit.cost, score(fit.model, fit.bands, 4, 0.05, tick=tick, caution=0.003)
        if fit.converged or fit.cost - peaked.cost > (before - fit.cost) / 2:
            break
    return fit


def _reach(periodogram: Periodogram, fit: Fit, count: int, broad: BroadSearch) -> Fit:
    """Add what the record supports best, until there are `count` sources."""
    while missing := max(count - len(gather(periodogram, fit.best, fit.bands, False)), 0):
        if fit.model.background is None:
            fit = broad.grow(fit, fit.model.count + missing, forced=True)
        else:
            fit = force_peaks(periodogram, fit, missing, broad.tick)
    return fit
