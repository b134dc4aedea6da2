"""Cut a window of frequency around each pole, and reduce it to two directions.

One direction is the pole's shape, and the other is the strongest that lies across it. So every
window has the same small size, and all are fitted in one batch.
"""

from dataclasses import dataclass

import numpy as np

from unbraid_core.modal.shapes import unit_rows
from unbraid_core.modal.spectrum import Poles, Spectrum

BANDS = 36
SLOTS = 3  # poles in a window: its own, then its neighbours
# A window reaches this many half-widths, and at least this many bins, to each side.
REACH, FEWEST_BINS = 22.0, 40.0
WIDEST = 0.55  # as a share of its frequency
# No real structure is linear enough to be modelled below this share of the local power.
FLOOR = 5e-3


@dataclass(frozen=True)
class Windows:
    """Arrays over windows. `spectra` is (windows, 2, 2, bands), with the pole's direction last.

    `members` (windows, SLOTS) are the poles in each, and -1 for none. `onto` takes the channels to
    the two directions, and `back` returns from them, as the record has it at the peak.
    """

    spectra: np.ndarray
    counts: np.ndarray
    centres: np.ndarray
    edges: np.ndarray
    members: np.ndarray
    onto: np.ndarray
    back: np.ndarray
    across: np.ndarray  # (windows, channels, 2): the cross-spectrum with them, at the peak
    levels: np.ndarray  # (windows, channels): each one's power at the peak

    def __getitem__(self, chosen: np.ndarray) -> "Windows":
        return Windows(*(part[chosen] for part in vars(self).values()))


def within_reach(poles: Poles) -> np.ndarray:
    """Whether pole j bears on the window of pole i.

    A far wider pole is background there, and must not narrow to stand in for the window's own.
    """
    apart, reach = np.abs(poles.frequencies - poles.frequencies[:, None]), _reach(poles)
    near = (apart < 1.5 * reach + 2 * poles.rates) & (3 * poles.rates < reach)
    return near & ~np.eye(len(poles), dtype=bool)


def _reach(poles: Poles) -> np.ndarray:
    reach = np.maximum(REACH * poles.rates, FEWEST_BINS)
    return np.minimum(reach, WIDEST * poles.frequencies + 3)[:, None]


def _neighbours(poles: Poles, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each window's members, its two ends, and which other poles lie in it without a slot."""
    centres, rates, own = poles.frequencies, poles.rates, np.arange(len(poles))
    reach, near = _reach(poles), allowed & within_reach(poles)
    offsets = centres - centres[:, None]
    apart = np.abs(offsets)
    bearing = near * (poles.heights * (rates + 0.5)) ** 0.25 / (apart + rates[:, None] + 0.5)
    # One just beyond the window gets a slot only if none inside needs it.
    bearing *= np.where(apart < reach + 2 * rates, 1, 1e-3)
    bearing = np.pad(bearing, [(0, 0), (0, SLOTS)])
    chosen = np.argsort(-bearing, 1)[:, : SLOTS - 1]
    chosen = np.where(np.take_along_axis(bearing, chosen, 1) > 0, chosen, -1)
    # A neighbour that gets no slot ends the window, unless that would leave too little.
    unslotted = near & (chosen[..., None] != own).all(1)
    room = np.maximum(apart - 3 * rates - 1, 0.6 * apart)
    ending = unslotted & (room > 4 * rates[:, None] + 6)
    below, above = (
        np.where(ending & (side * offsets > 0), np.minimum(room, reach), reach).min(1)
        for side in (-1, 1)
    )
    return np.c_[own, chosen], np.c_[centres - below, centres + above], unslotted & ~ending


def cut(spectrum: Spectrum, poles: Poles, allowed: np.ndarray) -> Windows:
    """`allowed[i, j]` lets pole j into the window of pole i."""
    members, ends, unslotted = _neighbours(poles, allowed)
    edges = _edges(spectrum, poles, members, ends)
    bands, own = spectrum.pool(edges), poles[members[:, 0]]
    counts, levels = bands.counts, bands.levels + np.float32(1e-30)
    # Where a pole without a slot rules, the window looks away.
    apart = np.abs(bands.centres[..., None] - poles.frequencies) - np.diff(edges)[..., None] / 2
    shadows = poles.heights / (1 + (apart.clip(0) / (poles.rates + 0.5)) ** 2)
    counts = counts * np.where(
        (shadows * unslotted[:, None]).max(2) > np.einsum("wbw->wb", shadows), 0.05, 1
    )
    share = counts / counts.sum(1, keepdims=True).clip(1e-9)
    scales = np.exp((share[:, None] @ np.log(levels))[:, 0] / 2)
    distances = ((bands.centres - own.frequencies[:, None]) / (own.rates[:, None] + 0.5)) ** 2
    totals = (levels @ scales[..., None] ** -2)[..., 0]
    weights = np.stack([counts / (1 + distances) ** 2, counts / (9 + distances) / totals**0.5], 1)
    weights = (weights / weights.sum(2, keepdims=True).clip(1e-30)).astype(np.float32)
    flat = bands.spectra.reshape(*counts.shape, -1)
    peak, around = np.moveaxis((weights @ flat).reshape(len(own), 2, *scales.shape[1:] * 2), 1, 0)
    onto = _directions(own.shapes / scales, around / scales[:, None] / scales[..., None])
    onto = onto / scales[:, None]
    pairs = onto[:, :, None, :, None] * onto.conj()[:, None, :, None]
    spectra = pairs.reshape(len(own), 4, -1).astype(np.complex64) @ flat.mT
    spectra = spectra.reshape(len(own), 2, 2, BANDS)
    across = peak @ onto.conj().mT
    within = onto @ across
    within += (FLOOR * np.einsum("wii->w", within).real + 1e-30)[:, None, None] * np.eye(2) / 50
    back = across @ np.linalg.inv(within)
    at_peak = np.einsum("wii->wi", peak).real
    return Windows(
        spectra,
        counts.astype(np.float32),
        bands.centres,
        edges,
        members,
        onto,
        back,
        across,
        at_peak,
    )


def _edges(spectrum: Spectrum, poles: Poles, members: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Whole bins, closest together at the members' peaks."""
    ends = (ends + 0.5).clip(spectrum.lowest, spectrum.end)
    centres, rates = poles.frequencies[members] + 0.5, poles.rates[members] + 0.7
    shares = np.where(members >= 0, 1.0, 0) * np.append(1.5, np.ones(SLOTS - 1))
    grid = centres[..., None] + rates[..., None] * np.sinh(np.linspace(-4.5, 4.5, 25))
    grid = np.sort(np.c_[grid.reshape(len(ends), -1), ends].clip(ends[:, :1], ends[:, 1:]), 1)
    passed = np.arcsinh((grid[..., None] - centres[:, None]) / rates[:, None]) @ shares[..., None]
    passed = passed[..., 0] + 4 * grid / np.diff(ends)
    even = np.linspace(passed[:, 0], passed[:, -1], BANDS + 1, axis=1)
    edges = np.array([np.interp(*each) for each in zip(even, passed, grid, strict=True)])
    # An edge on a cell's boundary costs nothing to sum up to.
    cells = spectrum.cell_edges
    nearest = cells[np.interp(edges, cells, np.arange(len(cells))).round().astype(int)]
    close = np.abs(nearest - edges) < np.gradient(edges, axis=1) / 2
    return np.sort(np.where(close, nearest, edges.round()).astype(int), 1)


def _directions(shapes: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Orthonormal rows (windows, 2, channels). With one channel the first is zero."""
    own = unit_rows(shapes)
    if own.shape[1] == 1:
        return np.stack([0 * own, own.conj()], 1)
    off = np.eye(own.shape[1]) - own[..., None] * own.conj()[:, None]
    rest = off @ around @ off + 1e-9 * off
    other = rest[np.arange(len(own)), :, np.einsum("wii->wi", rest).real.argmax(1)]
    for _ in range(4):  # power steps towards the strongest direction
        other = unit_rows((rest @ other[..., None])[..., 0])
    return np.stack([other, own], 1).conj()
