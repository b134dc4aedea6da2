"""One pass over a record, after which fitting costs the same at any length.

The periodogram is taken at full length, so that leakage stays far below a mode's own
uncertainty, and is pooled into bands that are fine only where the model has a peak.
"""

import copy
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from unbraid_core.devices import blocks
from unbraid_core.spectra.leakage import Leakage

CELLS_PER_OCTAVE = 256
# A band's width: as a share of its frequency, and of its distance from a peak.
BROAD, FINE = 0.12, 0.5
FEWEST_BANDS = 24
# An end of the record with this many times its share of the energy holds a decay or a blow.
LOUD_END = 3.0
PRECISION = 1e-9  # float32 samples hold nothing below this share of a channel's power


@dataclass(frozen=True)
class Bands:
    """Cross-spectra (bands, channels, channels), each worth `weights` independent values.

    `nodes` is (2, bands): a smooth spectrum's mean over a band is its mean at these two.
    `floor` (bands, channels) is already on the diagonal of `spectra`, and goes on a model's too,
    so that misfit far below the local level carries no weight.
    """

    spectra: Tensor
    weights: Tensor
    nodes: Tensor
    widths: Tensor
    floor: Tensor
    leakage: Leakage
    samples: int

    @cached_property
    def centres(self) -> Tensor:
        return self.nodes.mean(0)

    @cached_property
    def real_spectra(self) -> Tensor:
        return self.spectra.real.contiguous()

    @cached_property
    def parameter_cost(self) -> float:
        """What one more parameter must gain, in nats (Schwarz's criterion)."""
        return 0.5 * math.log(max(2 * float(self.weights.sum()), 8))

    def floored(self, share: float) -> "Bands":
        floor = share * self.spectra.diagonal(dim1=1, dim2=2).real
        return replace(self, spectra=self.spectra + floor.diag_embed(), floor=self.floor + floor)


class Periodogram:
    """The tapered Fourier coefficients of (channels, samples) signals with no gaps."""

    def __init__(
        self,
        signals: Tensor,
        present: float = 1.0,
        device: torch.device | None = None,
    ) -> None:
        """`present` is the share of time that was measured. Bands are pooled onto `device`."""
        self.samples = samples = signals.shape[1]
        self.device = device or signals.device
        size = next_fast_len(samples, real=True)
        self.step = math.tau / size
        # Short records need a long flank against leakage; the polish wins back what it costs.
        flank = max(samples // 50, min(samples // 5, 200))
        rise = _quiet_start(signals, flank)
        self._flat = rise / size, (samples - flank) / size
        ramps = [_ramp(length, signals.device) for length in (rise, flank)]
        energy, fourth = (
            samples - rise - flank + float(torch.cat(ramps).pow(power).sum()) for power in (2, 4)
        )
        self.effective_share = present * energy**2 / fourth / size
        self.lobe_spacing = size / flank  # in bins
        self.leakage = Leakage(1 / energy, 1.2 * math.pi / flank)
        self.first, self.count = 1, (size - 1) // 2
        self.coefficients = signals.new_empty(len(signals), self.count, dtype=torch.complex64)
        for rows in blocks(len(signals), size // 8, signals.device):
            padded = torch.nn.functional.pad(signals[rows], (0, size - samples))
            padded[:, :rise] *= ramps[0]
            padded[:, samples - flank : samples] *= ramps[1].flip(0)
            found = torch.fft.rfft(padded)[:, 1 : self.count + 1]
            torch.mul(found, (energy * present) ** -0.5, out=self.coefficients[rows])
        self.cells, self._running = self._sum_cells()

    @property
    def channels(self) -> int:
        return len(self.coefficients)

    @property
    def limits(self) -> tuple[float, float]:
        return self.first * self.step, (self.first + self.count - 1) * self.step

    def frequency(self, position: np.ndarray) -> np.ndarray:
        return (self.first + position) * self.step

    def position(self, frequency: np.ndarray) -> np.ndarray:
        return frequency / self.step - self.first

    def within(self, low: float, high: float) -> "Periodogram":
        """The part from `low` to `high`, in radians per sample."""
        part = copy.copy(self)
        part.first = max(self.first, math.ceil(low / self.step))
        part.coefficients = self.coefficients[
            :, part.first - self.first : math.floor(high / self.step) + 1 - self.first
        ]
        part.count = part.coefficients.shape[1]
        part.cells, part._running = part._sum_cells()
        return part

    def filtered(self, gains: np.ndarray) -> "Periodogram":
        """With each frequency's coefficients multiplied by its gain."""
        filtered = copy.copy(self)
        filtered.coefficients = self.coefficients * self.coefficients.real.new_tensor(gains)
        _, filtered._running = filtered._sum_cells()
        return filtered

    def untapered(self, points: int) -> slice:
        """Which of `points` times, spread evenly over the transform, the taper leaves whole."""
        return slice(math.ceil(self._flat[0] * points), math.floor(self._flat[1] * points))

    def edges(
        self, centres: np.ndarray | None = None, widths: np.ndarray | None = None
    ) -> np.ndarray:
        """Where bands start, in bins, for peaks at `centres` with these half-widths."""
        grid = self.cells.astype(float)
        if centres is not None and widths is not None and len(centres):
            peaks, halves = self.position(centres)[:, None] + 0.5, widths[:, None] / self.step
            around = peaks + halves * np.sinh(np.linspace(-5, 5, 41))
            grid = np.union1d(grid, around.clip(0, self.count))
            sizes = FINE * np.hypot(grid - peaks, halves).min(0)
        else:
            sizes = np.full(len(grid), np.inf)
        widest = np.minimum(BROAD * (grid + self.first), self.count / FEWEST_BANDS)
        sizes = np.minimum(sizes, widest).clip(1)
        passed = np.append(0, np.cumsum(np.diff(grid) * 2 / (sizes[1:] + sizes[:-1])))
        edges = np.interp(np.linspace(0, passed[-1], math.ceil(passed[-1]) + 1), passed, grid)
        # An edge on a cell's boundary costs nothing to sum up to.
        nearest = np.interp(edges, self.cells, np.arange(len(self.cells))).round().astype(int)
        close = np.abs(self.cells[nearest] - edges) < np.gradient(edges) / 3
        return np.unique(np.where(close, self.cells[nearest], edges.round()).astype(int))

    def pool(self, edges: np.ndarray) -> Bands:
        counts = torch.as_tensor(np.diff(edges), dtype=torch.float64, device=self.device)
        spectra = self.sum_up_to(edges).diff(dim=0) / counts[:, None, None]
        centres = counts.new_tensor(self.frequency((edges[1:] + edges[:-1] - 1) / 2))
        spread = ((counts.square() - 1) / 12).sqrt() * self.step
        level = spectra.diagonal(dim1=1, dim2=2).real
        floor = PRECISION * level + 1e-3 * PRECISION
        return Bands(
            spectra + floor.diag_embed(),
            counts * self.effective_share,
            torch.stack([centres - spread, centres + spread]),
            counts * self.step,
            floor,
            self.leakage,
            self.samples,
        )

    def _sum_cells(self) -> tuple[np.ndarray, Tensor]:
        """Cells of constant relative width, and the running sum of cross-products over them."""
        starts, sums, start = [], [], 0
        while start < self.count:
            width = min(max(1, start // CELLS_PER_OCTAVE), self.count - start)
            number = min(CELLS_PER_OCTAVE, (self.count - start) // width)
            run = self.coefficients[:, start : start + number * width].unflatten(1, (number, width))
            for part in blocks(number, 4 * width * self.channels, run.device):
                sums.append(_cross(run[:, part].transpose(0, 1)))
            starts.append(start + width * np.arange(number))
            start += number * width
        running = torch.cat([torch.zeros_like(sums[0][:1]), *sums]).cumsum(0)
        return np.append(np.concatenate(starts), self.count), running.to(self.device)

    def sum_up_to(self, edges: np.ndarray) -> Tensor:
        """The cross-products of all bins below each edge, (edges, channels, channels)."""
        cells = np.searchsorted(self.cells, edges, "right") - 1
        sums = self._running[torch.as_tensor(cells)]
        if len(inside := np.flatnonzero(edges > self.cells[cells])):
            starts, ends = self.cells[cells[inside], None], edges[inside, None]
            bins = starts + np.arange((ends - starts).max())
            runs = self.coefficients[:, torch.as_tensor(np.minimum(bins, ends - 1))]
            runs = runs * torch.as_tensor(bins < ends, device=runs.device)
            sums[torch.as_tensor(inside)] += _cross(runs.transpose(0, 1)).to(self.device)
        return sums


def _ramp(length: int, device: torch.device) -> Tensor:
    return torch.linspace(0, math.pi / 2, length + 2, device=device)[1:-1].sin().square()


def _quiet_start(signals: Tensor, flank: int) -> int:
    """How much of the start may be tapered. A free decay is all there, and does not leak."""
    usual = signals.unfold(1, 2, max(1, signals.shape[1] // 8192)).diff().square().mean((1, 2))
    loudness = (signals[:, : flank + 1].diff().square() / usual.clamp(min=1e-30)[:, None]).mean(0)
    if loudness.mean() < LOUD_END:
        return flank
    return int((loudness < 1).cummin(0).values.sum())


def _cross(runs: Tensor) -> Tensor:
    # float32 loses the small eigenvalues here.
    runs = runs.to(torch.complex128, memory_format=torch.contiguous_format)
    return runs @ runs.mH
